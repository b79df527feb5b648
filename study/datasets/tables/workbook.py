"""Excel workbooks. A sheet is read as the CSV file that it would be saved as."""

import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.csv

from study.datasets.tables.files import Size, open_seekable
from study.datasets.tables.roles import Wanted
from study.datasets.tables.text import LINES_TO_HEADER, Text
from trainables.errors import InputError, match_name

MOST_UNPACKED_BYTES = 10**9
"""Lower than an archive's limit, since a sheet is held in memory whole."""


def open_workbook(path: Path, size: Size, wanted: Wanted, chosen: Sequence[str]) -> list[Text]:
    """Open the chosen sheets. By default that is the only one whose header has the needed names."""
    with open_seekable(path) as file, zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to more than {MOST_UNPACKED_BYTES / 1e9:g} GB, which is the limit "
                "for a workbook; save it as CSV"
            )
        file.seek(0)
        book = fastexcel.read_excel(file.read())
    names = [match_name("sheet", name, book.sheet_names) for name in chosen] or book.sheet_names
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
    }
    tables = {name: sheet.to_arrow() for name, sheet in sheets.items() if sheet.height}
    if not chosen:
        # A sheet as wide as one with a header may go on where that one ended.
        widths = {rows.num_columns for rows in tables.values() if _has_header(rows, wanted)}
        tables = {
            name: rows for name, rows in tables.items() if rows.num_columns in widths
        } or tables
        if len(tables) > 1:
            raise InputError(
                f"{path} has several sheets that could hold the rows; in a dataset TOML, keep "
                f"those that do in sheets = {list(tables)}"
            )
    size.add(sum(map(len, tables.values())))
    facts = {"sheet": ", ".join(tables)}
    return [Text(f"{path}, sheet {name!r}", _as_csv(rows), facts) for name, rows in tables.items()]


def _has_header(rows: pa.RecordBatch, wanted: Wanted) -> bool:
    start = rows[:LINES_TO_HEADER].to_pylist()
    return any(wanted.is_header([cell or "" for cell in row.values()]) for row in start)


def _as_csv(rows: pa.RecordBatch) -> Callable[[], pa.NativeFile]:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(rows, sink, pyarrow.csv.WriteOptions(include_header=False))
    return partial(pa.BufferReader, sink.getvalue())
