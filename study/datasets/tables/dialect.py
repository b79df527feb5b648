"""What separates a text's columns, how it quotes, and where its header stands.

No library finds all three in files with a title, `::` or stray quotes, so each separator is tried
on the first lines. One under which a line names the needed columns wins, and else the one that most
lines have. Python's `csv` does this, and finds the line of a fault; Arrow reads the rows.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import fmean, mode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.tables.placement import DATE, GAPS, NUMBER, SAMPLE_ROWS, WITH_A_DIGIT, Sample
from study.datasets.tables.roles import Wanted
from study.datasets.tables.text import BLOCK_BYTES, LINES_TO_HEADER, MOST_LINE_BYTES, Text
from trainables.errors import InputError

_SPACES, _STAND_IN = "  ", "\x1f"
_SEPARATORS = ("\t", ",", ";", "|", "::", " ", _SPACES)
_REWRITES: dict[str, Callable[[str], str]] = {
    "::": lambda text: text.replace("::", _STAND_IN),
    _SPACES: lambda text: "\n".join(_STAND_IN.join(line.split()) for line in text.split("\n")),
}
"""The parsers take one character, so these separators are first replaced by one."""
_NEVER_QUOTED = {".inter", ".kg", ".link"}

Row = Sequence[str]
csv.field_size_limit(MOST_LINE_BYTES)


@dataclass(frozen=True)
class Dialect:
    """A text, and how to cut it into rows."""

    text: Text
    separator: str
    quoted: bool
    escape: str | None = None
    skipped: int = 0
    """The lines above the rows, of which the last is the header if there is one."""
    header: Row = ()

    @property
    def delimiter(self) -> str:
        """The one character that a CSV reader is given."""
        return _STAND_IN if self.separator in _REWRITES else self.separator

    def rows(self, strict: bool = False) -> Iterator[tuple[int, int, Row]]:
        """Yield each row that is not blank, after the numbers of its first and last line."""
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        style = {"delimiter": self.delimiter, "quoting": quoting, "escapechar": self.escape}
        with self.text.open() as file:
            reader = csv.reader(islice(file, self.skipped, None), strict=strict, **style)
            last = self.skipped
            try:
                for row in reader:
                    first, last = last + 1, self.skipped + reader.line_num
                    if any(map(str.strip, row)):
                        yield first, last, row
            except csv.Error as error:
                if strict:
                    cause = "a quote is never closed, or text follows its end"
                    raise InputError(f"{self.text.name}, line {last + 1}: {cause}") from error

    def place(self, found: Callable[[Row], bool]) -> str:
        """Name the file and line of the first row that `found` accepts."""
        lines = (line for line, _, row in self.rows() if found(row))
        return f"{self.text.name}, line {next(lines, '?')}"

    def sample(self) -> Sample:
        """Return the header and the first rows."""
        rows = [row for _, _, row in islice(self.rows(), SAMPLE_ROWS)]
        where = f"{self.text.name}, line {self.skipped + (not self.header)}"
        return Sample(where, [name.strip() for name in self.header], rows)


def fits(header: Row, row: Row) -> bool:
    """Say whether they are as wide, apart from a separator that ends one of them."""
    shorter, longer = sorted([header, row], key=len)
    return not "".join(longer[len(shorter) :]).strip()


def find_dialect(text: Text, wanted: Wanted) -> Dialect:
    """Find a text's separator, quoting and header."""
    lines = [line for line in text.head if line.strip()][:SAMPLE_ROWS]
    is_lone = len(wanted.needed) == 1  # one id a line, which may hold a space or a bar
    if not is_lone and all(re.fullmatch(r'"([^"]|"")*[,;\t]([^"]|"")*"\n?', x) for x in lines):
        return find_dialect(text.rewritten(_without_outer_quotes), wanted)
    head = text.holding("".join(text.head[: LINES_TO_HEADER + SAMPLE_ROWS]))
    separators = _SEPARATORS[:3] if is_lone else _SEPARATORS
    headed = [each for s in separators for each in _with_usual_header(_separated(head, s), wanted)]
    if headed:
        # Alone, `user,name` would pass for `username`.
        best = max(headed, key=lambda each: (_share_that_fits(each), is_lone and len(each.header)))
        return _with_quoting(replace(best, text=_separated(text, best.separator).text))
    dialect = _separated(text, _commonest(separators[:-1] if not is_lone else separators, lines))
    checked = _with_quoting(_without_usual_header(dialect, wanted))
    return _without_usual_header(replace(checked, skipped=0, header=()), wanted)


def _without_outer_quotes(text: str) -> str:
    """A spreadsheet that missed the separator saves each line as one quoted value."""
    return "\n".join(",".join(row) for row in csv.reader(io.StringIO(text)))


def _separated(text: Text, separator: str) -> Dialect:
    if separator in _REWRITES:
        return Dialect(text.rewritten(_REWRITES[separator]), separator, quoted=False)
    return Dialect(text, separator, _NEVER_QUOTED.isdisjoint(Path(text.name).suffixes))


def _with_usual_header(dialect: Dialect, wanted: Wanted) -> list[Dialect]:
    depth = 1 if len(wanted.needed) == 1 else LINES_TO_HEADER  # a user may be called `client`
    rows = islice(dialect.rows(), depth)
    return [replace(dialect, skipped=n, header=row) for _, n, row in rows if wanted.is_header(row)][
        :2
    ]


def _share_that_fits(dialect: Dialect) -> float:
    return fmean([fits(dialect.header, row) for row in dialect.sample().rows] or [0])


def _commonest(separators: Sequence[str], lines: Sequence[str]) -> str:
    """Prefer a tab, and take a space last, since those are least and most often part of a value."""

    def merit(separator: str) -> tuple[bool, bool, bool, int]:
        counts = [line.strip().count(separator) for line in lines if separator in line.strip()]
        in_most = 2 * len(counts) >= len(lines)
        return in_most, separator != " ", separator == "\t", min(counts, default=0)

    best = max(separators, key=merit)
    is_padded = any(re.search("^ |  | $", line) for line in lines)
    return _SPACES if best == " " and is_padded else best


def _without_usual_header(dialect: Dialect, wanted: Wanted) -> Dialect:
    """Pass over titles, and judge whether the first row is a header with unknown names."""
    rows = list(islice(dialect.rows(), SAMPLE_ROWS))
    if not rows:
        raise InputError(f"{dialect.text.name} is empty")
    width = mode(len(row) for _, _, row in reversed(rows))

    def is_title(row: Row) -> bool:
        is_odd = len(row) != width or sum(map(bool, row)) == 1
        return width > 1 and (row[0].startswith("# ") or (is_odd and not row[0].strip().isdigit()))

    start = next((n for n, (_, _, row) in enumerate(rows) if not is_title(row)), 0)
    start = 0 if len(wanted.needed) == 1 else start
    first, last, row = rows[start]
    below = Sample("", row, [other for _, _, other in rows[start + 1 :] if other != row])
    if _is_header(below, wanted, dialect.separator):
        return replace(dialect, skipped=last, header=row)
    return replace(dialect, skipped=first - 1)


def _is_header(sample: Sample, wanted: Wanted, separator: str) -> bool:
    """A header has a usual name, or words that stand out from the values below them."""
    cells = [cell.strip() for cell in sample.header]
    filled = [cell for cell in cells if cell]
    if separator == "," and len(cells) > 2 and filled == list(map(str, range(len(filled)))):
        return True  # what pandas writes for columns with no names
    if len(wanted.needed) == 1:
        return False
    if cells[0].isalpha() and cells[0].lower() not in GAPS and sample.mostly(0, NUMBER, 0.99):
        return True
    if any(NUMBER.fullmatch(c) or DATE.fullmatch(c) for c in cells):
        return False
    named = {n for found in wanted.matches(cells).values() for n in found if len(cells[n]) > 1}
    if any(cells[n] not in sample.values(n) for n in named):
        return True
    words = [n for n, cell in enumerate(cells) if cell.lower() not in GAPS]
    if wanted.in_order:  # a graph's tails mix words and numbers
        return sample.mostly(0, NUMBER, 0.99) or len(filled) != len(wanted.needed)
    plain = [n for n in words if not WITH_A_DIGIT.fullmatch(cells[n])]
    return (
        any(sample.mostly(n, NUMBER, 0.99) for n in words)
        or any(sample.mostly(n, WITH_A_DIGIT, 0.99) for n in plain)
        or (plain == words and not wanted.numbered and not wanted.assumed)
    )


def _with_quoting(dialect: Dialect) -> Dialect:
    """Find how quotes are meant. Arrow would let a stray one take in the rows below it."""
    if not (dialect.quoted and dialect.text.has_quotes) or _has_only_plain_quotes(dialect):
        return dialect
    if dialect.separator == "\t":  # between tabs, a stray quote is just text
        with suppress(InputError):
            values = (value for _, _, row in dialect.rows(strict=True) for value in row)
            if not any("\n" in value and "\t" in value for value in values):
                return dialect
        return replace(dialect, quoted=False)
    try:
        deque(dialect.rows(strict=True), maxlen=0)
    except InputError:
        dialect = replace(dialect, escape="\\")
        deque(dialect.rows(strict=True), maxlen=0)
    return dialect


def _has_only_plain_quotes(dialect: Dialect) -> bool:
    """Say whether quotes only enclose whole values within a line. Ten times quicker than `csv`."""
    ends = rf"{dialect.separator}\r\n"
    pattern = rf'\A(?:(?:(?:"[^"\\\r\n]*")+|[^"{ends}]*)(?:[{ends}]|\z))*\z'
    with io.BufferedReader(dialect.text.open_utf8()) as file:
        while block := (file.read(BLOCK_BYTES) + file.readline()).removeprefix("\ufeff".encode()):
            if b'"' in block and not pc.match_substring_regex(pa.scalar(block), pattern).as_py():
                return False
    return True
