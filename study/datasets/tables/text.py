"""A text file, whatever its encoding and compression."""

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import chardet
import pyarrow as pa

from study.datasets.tables.files import Size, is_compressed, open_bytes
from trainables.errors import InputError

LINES_TO_HEADER = 50
MOST_LINE_BYTES = 1 << 22
BLOCK_BYTES = 1 << 20
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_NOT_ASCII = re.compile(rb"[\x80-\xff][^\r\n]{0,1000}")


@dataclass(frozen=True)
class Text:
    """A text that can be read from its start again and again."""

    name: str
    open_bytes: Callable[[], pa.NativeFile]
    format: Mapping[str, str]
    """What to tell the user of where the text came from: its encoding, or its sheet."""
    encoding: str = "UTF-8"
    has_quotes: bool = True
    """False only where it is known to have none."""

    def open_utf8(self) -> pa.NativeFile:
        """Open it as UTF-8 bytes, for Arrow."""
        return pa.transcoding_input_stream(self.open_bytes(), self.encoding, "UTF-8")

    def open(self) -> io.TextIOWrapper:
        """Open it as lines. A byte that is not UTF-8 is an error only in a column that is used."""
        return io.TextIOWrapper(self.open_utf8(), "utf-8-sig", "surrogateescape")

    @cached_property
    def head(self) -> list[str]:
        """Its first lines: a quarter of a megabyte, and enough to reach a header."""
        with self.open() as file:
            return file.readlines(1 << 18) + list(islice(file, LINES_TO_HEADER))

    def holding(self, content: str) -> "Text":
        """Return a text of the same name with other content."""
        data = content.encode(errors="surrogateescape")
        return replace(self, open_bytes=partial(pa.BufferReader, data), encoding="UTF-8")

    def rewritten(self, change: Callable[[str], str]) -> "Text":
        """Return it with `change` applied to the whole content."""
        with self.open() as file:
            return self.holding(change(file.read()))


def open_text(path: Path, size: Size) -> Text:
    """Count a file's lines against the limit, and find its encoding from its first accented one."""
    start, accented, has_quotes, line_bytes = b"", b"", False, 0
    size.add(rows=-LINES_TO_HEADER)
    with open_bytes(path) as file:
        while block := file.read(BLOCK_BYTES):
            lines = block.count(b"\n") or block.count(b"\r")
            size.add(lines, len(block) if is_compressed(path) else 0)
            line_bytes = 0 if lines else line_bytes + len(block)
            if line_bytes >= MOST_LINE_BYTES:
                raise InputError(f"{path} has a line of over 4 MB; a table has a row a line")
            start, has_quotes = start or block[:1000], has_quotes or b'"' in block
            if not accented and not block.isascii() and (found := _NOT_ASCII.search(block)):
                accented = block[max(0, found.start() - 1000) : found.end() + 1]
    encoding = chardet.detect(accented or start, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{path} is neither text nor named as a Parquet, xlsx, npz or zip file")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data; run `git lfs pull`")
    encoding = "UTF-8" if encoding.lower() in _ENCODINGS[:3] else encoding
    return Text(str(path), partial(open_bytes, path), {"encoding": encoding}, encoding, has_quotes)
