"""Files in folders and zip archives, and the limits on their size."""

import re
import zipfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow as pa

from trainables.errors import InputError

MOST_ROWS = 100_000_000
MOST_UNPACKED_BYTES = 10**10
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


@dataclass
class Size:
    """Adds up a table's files as they are opened, to refuse it before any is parsed."""

    source: object
    rows: int = 0
    unpacked_bytes: int = 0

    def add(self, rows: int = 0, unpacked_bytes: int = 0) -> None:
        """Count more of the input, and refuse it once it is past a limit."""
        self.rows += rows
        self.unpacked_bytes += unpacked_bytes
        if self.rows > MOST_ROWS:
            raise InputError(f"{self.source} has more than {MOST_ROWS:,} rows, which is the limit")
        if self.unpacked_bytes > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{self.source} unpacks to more than {MOST_UNPACKED_BYTES / 1e9:g} GB, which is "
                "the limit; unpack it, and give the unpacked file"
            )


def locate(path: Path) -> Path | zipfile.Path:
    """Follow a path that may lead into a zip archive, which then counts as a folder."""
    for archive in [path, *path.parents]:
        if archive.suffix.lower() == ".zip" and archive.is_file():
            try:
                opened = zipfile.ZipFile(archive)
            except (OSError, zipfile.BadZipFile) as error:
                raise InputError(f"cannot read {archive}: {error}") from error
            top = "./" if all(name.startswith("./") for name in opened.namelist()[:1]) else ""
            return zipfile.Path(opened, top).joinpath(*path.relative_to(archive).parts)
    return path


def entries(folder: Path) -> list[Path]:
    """List a folder, without hidden files and markers such as `_SUCCESS` and `__MACOSX`."""
    names = (entry.name for entry in locate(folder).iterdir())
    return sorted(folder / name for name in names if not re.fullmatch(r"[.~].*|_[^.]*|", name))


def part_files(path: Path) -> list[Path]:
    """List the files of one table: a file, all in a folder, or those that a `*` matches."""
    found = locate(path)
    if found.is_dir():
        inside = entries(path)
    elif "*" in path.name and not found.exists() and locate(path.parent).is_dir():
        inside = [each for each in entries(path.parent) if fnmatchcase(each.name, path.name)]
    else:
        return [path] if found.exists() else []
    return [file for each in inside for file in part_files(each)]


def is_compressed(path: Path) -> bool:
    """Say whether a file's name ends in `.gz` or the like."""
    return path.suffix.lower() in _COMPRESSIONS


def format_of(path: Path) -> str:
    """Return a file's extension in lower case, looking past that of a compression."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def open_bytes(path: Path) -> pa.NativeFile:
    """Open a file as a stream of its unpacked bytes."""
    found = locate(path)
    source = str(found) if isinstance(found, Path) else found.open("rb")
    return pa.input_stream(source, _COMPRESSIONS.get(path.suffix.lower()))


def open_seekable(path: Path) -> pa.NativeFile:
    """Open a file for a format that jumps about in it, which an archive's member does slowly."""
    found = locate(path)
    return pa.OSFile(str(found)) if isinstance(found, Path) else pa.BufferReader(found.read_bytes())


def size_in_archive(path: Path) -> int:
    """Return the bytes that a zip archive's member unpacks to, and 0 for any other file."""
    found = locate(path)
    return 0 if isinstance(found, Path) else found.root.getinfo(found.at).file_size
