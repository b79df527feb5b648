"""The wanted columns of a text file, a Parquet file or a DataFrame. Arrow does the parsing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from study.datasets.tables.columns import Wanted
from study.datasets.tables.dialect import (
    LINES_TO_HEADER,
    Layout,
    find_layout,
    find_places,
    open_bytes,
)
from trainables.errors import InputError

MOST_ROWS = 100_000_000
_PLAIN_TYPES = (
    "string",
    "large_string",
    "int",
    "uint",
    "float",
    "double",
    "decimal",
    "bool",
    "null",
)


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, pa.ChunkedArray]
    """By role. Text is trimmed, and empty text is null."""
    names: Mapping[str, str]
    place_of: Callable[[str, str], str]
    """From a role and a value to where it first stands, for a message."""
    separator: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def ids(self, role: str) -> pa.ChunkedArray:
        column = self.columns[role]
        if pa.types.is_floating(column.type):  # whole numbers with gaps, as pandas keeps them
            values = column.to_numpy()
            gaps, exact = np.isnan(values), 2 ** (np.finfo(values.dtype).nmant + 1)
            if not (gaps | ((abs(values) < exact) & (values == values.round()))).all():
                raise InputError(
                    f"{self.source}: the {role} column {self.names[role]!r} holds fractions, or "
                    "floats too large to be exact; ids must be text or whole numbers"
                )
            column = pc.if_else(gaps, None, column).cast(pa.int64())
        return column.cast(pa.large_string())


def read_table(source: Path | pd.DataFrame, wanted: Wanted) -> Table:
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, wanted)
    with _plain_errors(source):
        if {".parquet", ".pq"} & set(map(str.lower, source.suffixes)):
            return _read_parquet(source, wanted)
        return _read_text(source, wanted)


def read_users(source: Path | pd.DataFrame) -> list[str]:
    return read_table(source, Wanted(["user"], in_order=True)).ids("user").drop_null().to_pylist()


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else error
        raise InputError(f"cannot read {path}: {cause}") from error


def _check_size(rows: int, source: object) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{source} has more than {MOST_ROWS:,} rows, which is the limit")


def _tidy(column: pa.ChunkedArray, trim: bool) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return column
    column = column.cast(pa.large_string()) if column.type == pa.string_view() else column
    column = pc.utf8_trim_whitespace(column) if trim else column
    return pc.if_else(pc.equal(column, ""), None, column)


def _typed_table(source: str, columns: dict[str, pa.ChunkedArray], names: dict[str, str]) -> Table:
    def place_of(role: str, value: str) -> str:
        text = pc.utf8_trim_whitespace(columns[role].cast(pa.string()))
        return f"{source}, row {pc.index(text, value).as_py() + 1}"

    columns = {role: _tidy(each, trim=False) for role, each in columns.items()}
    for role, column in columns.items():
        dates = ("timestamp", "date") if role == "time" else ()
        if not str(column.type).startswith((*_PLAIN_TYPES, *dates)):
            raise InputError(
                f"{source}: the {role} column {names[role]!r} holds {column.type} values"
            )
    return Table(source, columns, names, place_of)


def _read_frame(frame: pd.DataFrame, wanted: Wanted) -> Table:
    source, header = "the DataFrame", list(map(str, frame.columns))
    _check_size(len(frame), source)
    places, columns = wanted.places(header, source), {}
    for role, place in places.items():
        column = frame.iloc[:, place]
        if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
            column = pd.Series(column.to_numpy())
        column = column.astype("string") if column.dtype == object else column
        columns[role] = pa.table({role: column})[role]
    return _typed_table(source, columns, {role: header[n] for role, n in places.items()})


def _read_parquet(path: Path, wanted: Wanted) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        _check_size(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        names = {role: header[n] for role, n in wanted.places(header, str(path)).items()}
        table = file.read(list(set(names.values())))
    return _typed_table(str(path), {role: table[name] for role, name in names.items()}, names)


def _has_quotes(path: Path) -> bool:
    """Also counts the lines, which is many times quicker than parsing and takes no memory."""
    lines, quotes = 0, False
    with open_bytes(path) as file:
        while block := file.read(1 << 24):
            lines += block.count(b"\n") or block.count(b"\r")
            quotes = quotes or b'"' in block
            _check_size(lines - LINES_TO_HEADER, path)
    return quotes


def _read_text(path: Path, wanted: Wanted) -> Table:
    layout = find_layout(path, wanted)
    places, header = find_places(layout, wanted)
    if quotes := _has_quotes(path) and layout.text.quoted:
        layout = layout.with_quotes_checked()
    text = layout.text
    named = (len(header) - 1) * text.stride + 1
    width = len(layout.first_row) if layout.fits else named
    places = {role: n * text.stride for role, n in places.items() if n * text.stride < width}
    kept = {*places.values(), *range(named, width)}  # a value past the header shows a shifted row
    table = _parse(
        layout, width, {str(n): pa.string() if n in places.values() else pa.binary() for n in kept}
    )
    for extra in range(named, width):
        if pc.any(pc.match_substring_regex(table[str(extra)], r"\S")).as_py():
            place = text.place(lambda row: any(map(str.strip, row[named:])), layout.skipped)
            raise InputError(f"{place}: it has more values than the header has columns")

    def place_of(role: str, value: str) -> str:
        def found(row: list[str]) -> bool:
            return len(row) == width and row[places[role]].strip() == value

        return text.place(found, layout.skipped)

    columns = {role: table[str(n)] for role, n in places.items()}
    if quotes:  # Arrow keeps those that follow a space, as in `"a", "b"`
        columns = {
            role: pc.replace_substring_regex(each, r'^ +"(.*)" *$', r"\1")
            for role, each in columns.items()
        }
    columns = {role: _tidy(each, trim=True) for role, each in columns.items()}
    names = {role: header[n // text.stride] for role, n in places.items()}
    return _without_blanks(Table(str(path), columns, names, place_of, text.separator), wanted)


def _parse(layout: Layout, width: int, types: dict[str, pa.DataType]) -> pa.Table:
    text, wrong = layout.text, []

    def on_other_width(row: Any) -> str:
        if row.text.strip(text.separator + " \t"):
            wrong.append(row)
        return "error" if wrong else "skip"

    try:
        return pyarrow.csv.read_csv(
            open_bytes(text.path),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=1 << 24,
                skip_rows=layout.skipped,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=text.separator[0],
                quote_char='"' if text.quoted else False,
                newlines_in_values=True,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid as error:
        if not wrong:
            raise
        raise InputError(
            f"{text.place(lambda row: len(row) != width, layout.skipped)}: expected "
            f"{(width - 1) // text.stride + 1} values separated by {text.separator!r}, "
            f"found {wrong[0].text[:60]!r}"
        ) from error


def _without_blanks(table: Table, wanted: Wanted) -> Table:
    """Empty rows go, and so does a header that stands again where two files were joined."""
    blank = header = pa.scalar(True)
    for role, column in table.columns.items():
        blank = pc.and_(blank, column.is_null())
        if role in wanted.needed:
            name = table.names[role]
            header = pc.and_(header, pc.is_in(column, pa.array([name, "\ufeff" + name])))
    keep = pc.invert(pc.or_(blank, header))
    return replace(
        table, columns={role: column.filter(keep) for role, column in table.columns.items()}
    )
