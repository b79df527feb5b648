"""Where a text table's header stands, and what separates its columns."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from study.datasets.columns import Wanted
from trainables.errors import InputError

LINES_TO_HEADER = 50
_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_NEVER_QUOTED = {".inter", ".kg", ".link"}


@dataclass(frozen=True)
class _Text:
    """A file under one separator. Python's reader finds its header, and the line of a fault."""

    path: Path
    separator: str

    @property
    def quoted(self) -> bool:
        return _NEVER_QUOTED.isdisjoint(self.path.suffixes) and self.separator != "::"

    @property
    def stride(self) -> int:
        """Readers take one character, so `::` is read as `:` with an empty column between."""
        return len(self.separator)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those that are not blank, each with the number of its last line."""
        with io.TextIOWrapper(pa.input_stream(str(self.path)), "utf-8-sig", newline="") as file:
            quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            reader = csv.reader(file, delimiter=self.separator[0], quoting=quoting)
            for row in reader:
                if any(map(str.strip, row)):
                    yield reader.line_num, row

    def place(self, found: Callable[[list[str]], bool], after: int) -> str:
        lines = (line for line, row in self.rows() if line > after and found(row))
        return f"{self.path}, line {next(lines, '?')}"


@dataclass(frozen=True)
class Layout:
    text: _Text
    header_line: int
    """0 if there is no header."""
    header: Sequence[str]
    first_row: Sequence[str]

    @property
    def fits(self) -> bool:
        """Some programs end the header, or each row, with a separator."""
        shorter, longer = sorted([self.header, self.first_row[:: self.text.stride]], key=len)
        return not "".join(longer[len(shorter) :]).strip()


def find_layout(path: Path, wanted: Wanted) -> Layout:
    texts = [_Text(path, separator) for separator in _SEPARATORS]
    starts = {text: list(islice(text.rows(), LINES_TO_HEADER)) for text in texts}
    if not starts[texts[0]]:
        raise InputError(f"{path} is empty")
    headed = [
        Layout(text, line, row[:: text.stride], rows[n + 1][1] if n + 1 < len(rows) else row)
        for text, rows in starts.items()
        for n, (line, row) in enumerate(rows)
        if wanted.is_header(row[:: text.stride])
    ]
    if fitting := [layout for layout in headed if layout.fits]:
        return fitting[0]
    if headed:
        return headed[0]

    # What is left has no header, or lacks a column: take the separator that most lines have.
    def share(text: _Text) -> tuple[int, bool]:
        return sum(len(row) > text.stride for _, row in starts[text]), text.separator != " "

    text = max(texts if len(wanted.needed) > 1 else texts[:-1], key=share)
    width = max(len(row) for _, row in starts[text][-2:])
    line, row = next(pair for pair in starts[text] if len(pair[1]) > 1 or width == 1)
    fields = row[:: text.stride]
    by_number = set(wanted.needed) <= wanted.numbered.keys()
    if by_number or (wanted.in_order and len(fields) == len(wanted.needed)):
        return Layout(text, 0, [], starts[text][0][1])
    return Layout(text, line, fields, row)


def find_places(layout: Layout, wanted: Wanted) -> tuple[dict[str, int], list[str]]:
    text = layout.text
    if layout.header_line:
        header = [name.strip() for name in layout.header]
        return wanted.places(header, f"{text.path}, line {layout.header_line}"), header
    header = [f"column {n + 1}" for n in range(len(layout.first_row[:: text.stride]))]
    named = {role: n + 1 for n, role in enumerate(wanted.needed)} | dict(wanted.named)
    return Wanted(wanted.needed, wanted.optional, named).places(
        header, f"{text.path}, line 1"
    ), header
