"""The wanted columns of a CSV file or the like."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from study.datasets.tables.columns import Columns, empty_as_null
from study.datasets.tables.dialect import Dialect, Row, find_dialect, fits
from study.datasets.tables.placement import Placement, find_columns
from study.datasets.tables.roles import Wanted
from study.datasets.tables.text import MOST_LINE_BYTES, Text
from trainables.errors import InputError


def read_delimited(text: Text, wanted: Wanted) -> Columns:
    """Read a text whose lines are rows. Every value stays text, without the spaces around it."""
    dialect = find_dialect(text, wanted)
    sample = dialect.sample()
    if dialect.separator in ",;":  # no layout that a file's name implies has these
        wanted = replace(wanted, assumed=())
    placement = find_columns(wanted, sample)
    named = len(sample.names)
    first_row = sample.rows[0] if sample.rows else sample.names
    width = len(first_row) if fits(sample.names, first_row) else named
    places = placement.places
    table = _parse(dialect, width, {*places.values(), *range(named, width)})
    for extra in range(named, width):  # a value past the header shows a shifted row
        if pc.any(pc.match_substring_regex(table[str(extra)], r"\S")).as_py():
            place = dialect.place(lambda row: any(map(str.strip, row[named:])))
            raise InputError(f"{place}: it has more values than the header has columns")

    def place_of(role: str, value: str) -> str:
        def found(row: Row) -> bool:
            return len(row) == width and row[places[role]].strip() == value

        return dialect.place(found)

    values = {role: _trimmed(table[str(n)], dialect) for role, n in places.items()}
    facts = dict(text.format)
    if "sheet" not in facts:
        facts["separator"] = repr(dialect.separator)
    if not sample.header:
        facts["first row, not a header"] = repr(", ".join(first_row)[:60])
    return Columns(text.name, _without_blanks(values, placement), placement, place_of, facts)


def _parse(dialect: Dialect, width: int, places: set[int]) -> pa.Table:
    wrong, names = [], list(map(str, places))

    def on_other_width(row: Any) -> str:
        if row.text.strip(dialect.delimiter + " \t\x1a"):
            wrong.append(row.text.replace(dialect.delimiter, dialect.separator))
        return "error" if wrong else "skip"

    try:
        return pyarrow.csv.read_csv(
            dialect.text.open_utf8(),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=MOST_LINE_BYTES,
                skip_rows=dialect.skipped,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.quoted else False,
                escape_char=dialect.escape or False,
                newlines_in_values=dialect.quoted and dialect.text.has_quotes,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                include_missing_columns=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if not wrong:
            raise
        raise InputError(
            f"{dialect.place(lambda row: len(row) != width)}: expected {width} values separated "
            f"by {dialect.separator!r}, found {wrong[0][:60]!r}"
        ) from error


def _trimmed(column: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    if all(_is_tidy(chunk) for chunk in column.chunks if len(chunk)):
        return column
    may_be_quoted = dialect.quoted and dialect.text.has_quotes
    if may_be_quoted and pc.any(pc.starts_with(column, " ")).as_py():
        # Arrow keeps the quotes that follow a space, as in `"a", "b"`.
        column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
    return empty_as_null(pc.utf8_trim_whitespace(column))


def _is_tidy(chunk: pa.StringArray) -> bool:
    """Say whether each value starts and ends with visible ASCII, which spares a trimmed copy."""
    _, offsets, data = chunk.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
    if (bounds[:-1] == bounds[1:]).any():
        return False
    characters = np.frombuffer(data, np.int8)  # bytes past ASCII are negative
    return all((characters[edge] > ord(" ")).all() for edge in (bounds[:-1], bounds[1:] - 1))


def _without_blanks(
    values: Mapping[str, pa.ChunkedArray], placement: Placement
) -> dict[str, pa.ChunkedArray]:
    """Drop empty rows, and a header that stands again where two files were joined."""
    blank = header = pa.scalar(True)
    for role, column in values.items():
        blank = pc.and_(blank, column.is_null())
        if role in placement.wanted.needed and pc.any(header).as_py():
            header = pc.and_(header, pc.is_in(column, _with_any_mark(placement.names[role])))
    keep = pc.invert(pc.or_(blank, header))
    if pc.all(keep).as_py():
        return dict(values)
    return {role: column.filter(keep) for role, column in values.items()}


def _with_any_mark(name: str) -> pa.Array:
    """The second of two joined files may start with a byte-order mark, even before a quote."""
    return pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'])
