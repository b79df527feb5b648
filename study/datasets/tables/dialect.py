"""Where a text table's header stands, and what separates its columns."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from study.datasets.tables.columns import Wanted
from trainables.errors import InputError

LINES_TO_HEADER = 50
_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_NEVER_QUOTED = {".inter", ".kg", ".link"}


csv.field_size_limit(1 << 24)


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(str(path), "gzip" if path.suffix.lower() == ".gz" else "detect")


@dataclass(frozen=True)
class _Text:
    """A file under one separator. Python's reader finds its header, and the line of a fault."""

    path: Path
    separator: str
    quoted: bool

    @property
    def stride(self) -> int:
        """Readers take one character, so `::` is read as `:` with an empty column between."""
        return len(self.separator)

    def rows(self, after: int = 0, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Those that are not blank, each with the number of its first line."""
        with io.TextIOWrapper(open_bytes(self.path), "utf-8-sig", "replace", newline="") as file:
            quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            lines, line = islice(file, after, None), after + 1
            reader = csv.reader(lines, delimiter=self.separator[0], quoting=quoting, strict=strict)
            try:
                for row in reader:
                    if any(map(str.strip, row)):
                        yield line, row
                    line = after + reader.line_num + 1
            except csv.Error as error:
                if strict:
                    cause = "a quote is never closed, or text follows its end"
                    raise InputError(f"{self.path}, line {line}: {cause}") from error

    def place(self, found: Callable[[list[str]], bool], after: int) -> str:
        lines = (line for line, row in self.rows(after) if found(row))
        return f"{self.path}, line {next(lines, '?')}"


@dataclass(frozen=True)
class Layout:
    text: _Text
    skipped: int
    """The lines above the rows, of which the last is the header if there is one."""
    header: Sequence[str]
    first_row: Sequence[str]

    @property
    def fits(self) -> bool:
        """Some programs end the header, or each row, with a separator."""
        shorter, longer = sorted([self.header, self.first_row[:: self.text.stride]], key=len)
        return not (self.header and "".join(longer[len(shorter) :]).strip())

    def with_quotes_checked(self) -> "Layout":
        """Arrow lets a stray quote take in the rows below it. Between tabs, one is just text."""
        rows = self.text.rows(self.skipped, strict=True)
        if self.text.separator != "\t":
            deque(rows, maxlen=0)
            return self
        with suppress(InputError):
            if not any("\n" in value and "\t" in value for _, row in rows for value in row):
                return self
        text = replace(self.text, quoted=False)
        return replace(self, text=text, first_row=next(text.rows(self.skipped))[1])


def find_layout(path: Path, wanted: Wanted) -> Layout:
    quoted, lone = _NEVER_QUOTED.isdisjoint(path.suffixes), len(wanted.needed) == 1
    separators = _SEPARATORS[:3] if lone else _SEPARATORS
    texts = [_Text(path, separator, quoted and separator != "::") for separator in separators]
    starts = {text: list(islice(text.rows(), LINES_TO_HEADER)) for text in texts}
    if not starts[texts[0]]:
        raise InputError(f"{path} is empty")
    if any("\ufffd" in value for value in starts[texts[0]][0][1]):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    headed = [
        Layout(
            text,
            line + "".join(row).count("\n"),
            row[:: text.stride],
            rows[n + 1][1] if n + 1 < len(rows) else row,
        )
        for text, rows in starts.items()
        for n, (line, row) in enumerate(rows[:1] if lone else rows)  # a user may be called `client`
        if wanted.is_header(row[:: text.stride])
    ]
    if headed:
        return max(headed, key=lambda layout: layout.fits)

    def share(text: _Text) -> tuple[int, bool]:
        return sum(len(row) > text.stride for _, row in starts[text]), text.separator != " "

    text = max(texts, key=share)
    rows = [(line, row) for line, row in starts[text] if lone or len(row) > 1] or starts[text]
    return _without_usual_header(text, rows, wanted)


def _without_usual_header(text: _Text, rows: list[tuple[int, list[str]]], wanted: Wanted) -> Layout:
    """The first row is still a header if it names a column, or has words above numbers."""
    (line, row), below = rows[0], [row for _, row in rows[1:]]
    fields = row[:: text.stride]
    filled = len(list(filter(str.strip, fields)))
    by_place = set(wanted.needed) <= wanted.numbered.keys() or (
        wanted.in_order and filled == len(wanted.needed)
    )
    firsts = [each[wanted.numbered.get("user", 0) * text.stride :][:1] for each in [row, *below]]
    first, *others = ("".join(each).strip().isdigit() for each in firsts)
    above_numbers = len(wanted.needed) > 1 and others and all(others) and not first
    named = any(len(fields[n]) > 1 for found in wanted.matches(fields).values() for n in found)
    if by_place and not named and not above_numbers:
        return Layout(text, line - 1, [], row)
    return Layout(text, line, fields, below[0] if below else row)


def find_places(layout: Layout, wanted: Wanted) -> tuple[dict[str, int], list[str]]:
    count = len(layout.first_row[:: layout.text.stride])
    header = [name.strip() for name in layout.header] or [f"column {n + 1}" for n in range(count)]
    line = layout.skipped + (not layout.header)
    return wanted.places(header, f"{layout.text.path}, line {line}", not layout.header), header
