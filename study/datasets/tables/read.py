"""The wanted columns of a table, in whichever format and however many files it comes."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import fastexcel
import pandas as pd
import pyarrow as pa

from study.datasets.tables import typed
from study.datasets.tables.columns import Columns, joined
from study.datasets.tables.delimited import read_delimited
from study.datasets.tables.files import Size, format_of, locate, part_files, size_in_archive
from study.datasets.tables.ids import places_among
from study.datasets.tables.lists import holds_lists, read_lists
from study.datasets.tables.roles import Wanted, usual_columns
from study.datasets.tables.text import Text, open_text
from study.datasets.tables.workbook import open_workbook
from trainables.errors import InputError

_PARQUET, _JSON = (".parquet", ".pq"), (".json", ".jsonl", ".ndjson")


def read_table(source: Path | pd.DataFrame, wanted: Wanted, sheets: Sequence[str] = ()) -> Columns:
    """Read a DataFrame, a file, or the part-files that a folder or a `*` stands for."""
    if isinstance(source, pd.DataFrame):
        return typed.read_typed(typed.open_frame(source), wanted)
    with _plain_errors(source):
        opened = _open_all(source, wanted, sheets)
    tables = []
    for each in opened:
        with _plain_errors(each.name if isinstance(each, Text) else each.sample.where):
            if isinstance(each, typed.TypedTable):
                tables.append(typed.read_typed(each, wanted))
            elif any(map(str.strip, each.head)):  # Spark leaves empty part-files
                tables.append(_read_text(each, wanted))
    if not tables:
        raise InputError(f"{source} is empty")
    return tables[0] if len(tables) == 1 else joined(str(source), tables)


def read_users(source: Path | pd.DataFrame, known: Sequence[str] = ()) -> list[str]:
    """Read a list of users. One who is among `known` is returned as spelled there."""
    table = read_table(source, Wanted(["user"], in_order=True))
    users = table.ids("user").drop_null()
    if items := _item_column(table, users_repeat=len(users.unique()) < len(users)):
        raise InputError(
            f"{table.source} has items in its column {items!r}, but --users takes only a list of "
            "users; for lists from these rows, give the file to --history"
        )
    places = places_among(users, pa.array(known, pa.large_string())).to_pylist()
    spelled = zip(users.to_pylist(), places, strict=True)
    return [user if place is None else known[place] for user, place in spelled]


def _item_column(table: Columns, users_repeat: bool) -> str | None:
    """Name a column that has an item's usual name or, where users have several rows, any other."""
    assert table.placement
    header = table.placement.sample.header
    found = [n for tier in usual_columns("item", header) for n in tier]
    others = table.placement.unused if users_repeat and header else []
    return next(
        (header[n] for n in [*found, *others] if header[n] and n in table.placement.unused), None
    )


def _open_all(source: Path, wanted: Wanted, sheets: Sequence[str]) -> list[Text | typed.TypedTable]:
    files, size = part_files(source), Size(source)
    if not files:
        raise FileNotFoundError
    size.add(unpacked_bytes=sum(map(size_in_archive, files)))
    if any("=" in str(file.parent.relative_to(source.parent)) for file in files):
        if format_of(files[0]) not in _PARQUET or not isinstance(locate(source), Path):
            raise InputError(
                f"{source} keeps a column in its folders' names, which is read only for Parquet "
                "files outside an archive"
            )
        return [typed.open_parquet(source, size, files)]
    opened: list[Text | typed.TypedTable] = []
    for file in files:
        with _plain_errors(file):
            if format_of(file) in (".xlsx", ".xlsm"):
                opened += open_workbook(file, size, wanted, sheets)
            else:
                opened.append(_open(file, size))
    return opened


def _open(file: Path, size: Size) -> Text | typed.TypedTable:
    kind = format_of(file)
    if kind in (".pkl", ".pickle", ".pt", ".joblib"):
        raise InputError(f"{file} is a pickle, which could run code; save it as CSV or Parquet")
    if kind in (".tar", ".tgz", ".7z", ".rar"):
        raise InputError(f"{file} is an archive, but not a zip file; unpack it")
    if set(_PARQUET) & set(map(str.lower, file.suffixes)):
        return typed.open_parquet(file, size)
    opener = {".npz": typed.open_npz, ".npy": typed.open_npy}.get(kind, open_text)
    return opener(file, size)


def _read_text(text: Text, wanted: Wanted) -> Columns:
    if format_of(Path(text.name)) in _JSON or text.head[0].startswith('{"'):
        table = typed.read_typed(typed.open_json_lines(text), wanted)
        return replace(table, format=text.format)
    return (read_lists if holds_lists(text, wanted) else read_delimited)(text, wanted)


@contextmanager
def _plain_errors(source: object) -> Iterator[None]:
    """Turn what the libraries raise about a file into one line."""
    broken = (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile)
    unsupported = RuntimeError  # zipfile's error for a password or a rare compression
    try:
        yield
    except (*broken, unsupported, pa.ArrowException, fastexcel.FastExcelError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            cause = "it is not all in one of UTF-8, UTF-16 and Windows-1252; save it as UTF-8"
        elif isinstance(error, FileNotFoundError):
            cause = "there is no such file"
        else:
            cause = " ".join(str(error).split())
        raise InputError(f"cannot read {source}: {cause}") from error
