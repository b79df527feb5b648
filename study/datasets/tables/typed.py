"""Tables whose columns have types: DataFrames, Parquet, JSON lines, npz and npy."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.json
import scipy.sparse

from study.datasets.tables.columns import Columns, empty_as_null
from study.datasets.tables.files import Size, open_seekable
from study.datasets.tables.placement import SAMPLE_ROWS, Placement, Sample, find_columns
from study.datasets.tables.roles import Wanted
from study.datasets.tables.text import MOST_LINE_BYTES, Text
from trainables.errors import InputError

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
class TypedTable:
    """A table that is open, but whose rows may not have been read."""

    sample: Sample
    read: Callable[[Mapping[str, int]], Sequence[pa.Array | pa.ChunkedArray]]
    """From the places of some roles to their columns."""
    assumed: Sequence[str] = ()


def read_typed(table: TypedTable, wanted: Wanted) -> Columns:
    """Read the wanted columns with the types that they have."""
    source = table.sample.where
    placement = find_columns(replace(wanted, assumed=table.assumed), table.sample)
    read = pa.table(list(table.read(placement.places)), list(placement.places))
    values = {role: _plain(read[role], role, placement) for role in placement.places}

    def place_of(role: str, value: str) -> str:
        text = pc.utf8_trim_whitespace(values[role].cast(pa.string()))
        return f"{source}, row {pc.index(text, value).as_py() + 1}"

    return Columns(source, values, placement, place_of)


def _plain(column: pa.ChunkedArray, role: str, placement: Placement) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not str(column.type).startswith(
        (*_PLAIN_TYPES, *(("timestamp", "date") if role == "time" else ()))
    ):
        where, name = placement.sample.where, placement.names[role]
        raise InputError(
            f"{where}: the {role} column {name!r} holds {str(column.type)[:30]} values"
        )
    return empty_as_null(column.cast(pa.large_string())) if "string" in str(column.type) else column


def _sample(where: object, header: Sequence[Any], rows: Any) -> Sample:
    texts = [list(map(str, row)) for row in islice(rows, SAMPLE_ROWS)]
    return Sample(str(where), list(map(str, header)), texts)


def open_frame(frame: pd.DataFrame) -> TypedTable:
    """Open a pandas DataFrame."""
    Size("the DataFrame").add(len(frame))

    def column_at(place: int) -> pa.ChunkedArray:
        column = frame.iloc[:, place]
        if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
            column = pd.Series(column.to_numpy())
        return pa.table([column.astype("string") if column.dtype == object else column], [""])[0]

    rows = frame.head(SAMPLE_ROWS).itertuples(index=False)
    sample = _sample("the DataFrame", frame.columns, rows)
    return TypedTable(sample, lambda places: list(map(column_at, places.values())))


def open_parquet(path: Path, size: Size, partitions: Sequence[Path] = ()) -> TypedTable:
    """Open a Parquet file, or the files of folders such as `year=2024`, named for a column."""
    if partitions:
        files, base = list(map(str, partitions)), str(path.parent)
        data = pyarrow.dataset.dataset(files, partitioning="hive", partition_base_dir=base)
    else:
        file = pyarrow.dataset.ParquetFileFormat().make_fragment(open_seekable(path))
        data = pyarrow.dataset.FileSystemDataset([file], file.physical_schema, file.format)
    size.add(data.count_rows())
    header = data.schema.names
    head = data.head(SAMPLE_ROWS, batch_size=SAMPLE_ROWS, use_threads=False).to_pandas(
        ignore_metadata=True
    )
    sample = _sample(path, header, head.itertuples(index=False))
    return TypedTable(
        sample, lambda places: data.to_table([header[n] for n in places.values()]).columns
    )


def open_json_lines(text: Text) -> TypedTable:
    """Open a text with one JSON object a line. Its first lines give the fields and their types."""
    records = []
    for number, line in enumerate(text.head, 1):
        try:
            records += [{} | json.loads(line)] if line.strip() else []
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{text.name}, line {number}: expected one JSON object on each line, as pandas "
                f"writes with orient='records' and lines=True; found {line.strip()[:40]!r}"
            ) from error
    header = list(dict.fromkeys(name for record in records for name in record))

    def type_of(role: str, name: str) -> pa.DataType:
        seen = pa.infer_type([record.get(name) for record in records])
        if pa.types.is_integer(seen) and role not in ("user", "item"):
            return pa.float64()  # a rating of 4.5 may come later
        return pa.string() if pa.types.is_null(seen) else seen

    def read(places: Mapping[str, int]) -> list[pa.ChunkedArray]:
        schema = pa.schema({header[n]: type_of(role, header[n]) for role, n in places.items()})
        return pyarrow.json.read_json(
            text.open_utf8(),
            pyarrow.json.ReadOptions(use_threads=False, block_size=MOST_LINE_BYTES),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        ).columns

    rows = ([record.get(name) for name in header] for record in records)
    return TypedTable(_sample(text.name, header or [""], rows), read)


def open_npz(path: Path, size: Size) -> TypedTable:
    """Open a SciPy sparse matrix, with a row for each user and a column for each item."""
    try:
        with open_seekable(path) as file, zipfile.ZipFile(file) as archive:
            size.add(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
            size.add(_length(archive.open("data.npy")))
            file.seek(0)
            matrix = scipy.sparse.load_npz(file).tocoo()
    except (KeyError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path} is not a matrix from scipy.sparse.save_npz") from error
    matrix.eliminate_zeros()
    columns = [matrix.row, matrix.col, matrix.data.astype(float)]
    return _of_arrays(path, ["row", "column", "value"], columns, ["user", "item", "rating"])


def _length(file: Any) -> int:
    """Count an array's values from its header alone."""
    np.lib.format.read_magic(file)
    return int(np.prod(np.lib.format.read_array_header_1_0(file)[0]))


def open_npy(path: Path, size: Size) -> TypedTable:
    """Open a NumPy array of whole numbers, which has no header."""
    try:
        with open_seekable(path) as file:
            array = np.lib.format.read_array(io.BytesIO(file.read()), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a plain NumPy array file") from error
    if array.ndim != 2 or array.dtype.kind not in "iu" or array.size == 0:
        raise InputError(f"{path}: expected rows and columns of whole numbers")
    size.add(len(array))
    return _of_arrays(path, [], list(array.T))


def _of_arrays(
    path: Path, header: list[str], columns: list[np.ndarray], assumed: Sequence[str] = ()
) -> TypedTable:
    sample = _sample(path, header, zip(*columns, strict=True))
    return TypedTable(
        sample, lambda places: [pa.array(columns[n]) for n in places.values()], assumed
    )
