"""A log's rows as arrays, and which of them count."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.logs.description import Description
from study.datasets.tables.columns import Wanted
from study.datasets.tables.read import Table, read_table
from study.datasets.tables.values import numbers, times
from trainables.data import Ids
from trainables.errors import InputError

TRAIN, VALIDATION, TEST = range(3)
_TAKEN, _LABEL_0, _LOW, _NO_VALUE = range(4)
_REASONS = {_LOW: "rows below min_rating", _NO_VALUE: "rows with no rating, label or time"}


def in_natural_order(ids: pa.ChunkedArray) -> tuple[Ids, pa.Array]:
    """Each id's number, and the distinct ids: by length and then by text."""
    distinct = ids.unique()
    keys = pa.table({"length": pc.utf8_length(distinct), "text": distinct})
    distinct = distinct.take(
        pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])
    )
    return pc.index_in(ids, distinct).to_numpy().astype(np.int64), distinct


@dataclass(frozen=True)
class Rows:
    """Every row that has a user and an item."""

    users: Ids
    items: Ids
    user_ids: pa.Array
    item_ids: pa.Array
    states: np.ndarray
    parts: np.ndarray
    """The file that each row came from: TRAIN, VALIDATION or TEST."""
    times: np.ndarray | None
    split: str
    columns: dict[str, str]
    dropped: Counter[str]

    @property
    def taken(self) -> np.ndarray:
        return self.states == _TAKEN

    @property
    def label_0(self) -> np.ndarray:
        return self.states == _LABEL_0


def read_rows(log: Path | pd.DataFrame, given: Description) -> Rows:
    sources = {TRAIN: log, VALIDATION: given.validation, TEST: given.test}
    tables = {part: _table(source, given) for part, source in sources.items() if source is not None}
    first = tables[TRAIN]
    split = _kind_of_split(given, "time" in first.columns)
    users, items = (
        pa.chunked_array(
            [c for table in tables.values() for c in table.ids(role).chunks], pa.large_string()
        )
        for role in ("user", "item")
    )
    states = np.concatenate([_states(table, given) for table in tables.values()])
    parts = np.repeat(np.array(list(tables), np.int8), list(map(len, tables.values())))
    moments = None
    if all("time" in table.columns for table in tables.values()):
        moments = np.concatenate(
            [times(table, given.day_first, given.decimal) for table in tables.values()]
        )
        states[~np.isfinite(moments) & (states == _TAKEN)] = _NO_VALUE
    whole = pc.and_(users.is_valid(), items.is_valid())
    kept = whole.to_numpy()
    dropped = Counter({"rows with no user or no item": int((~kept).sum())})
    dropped.update({why: int((states[kept] == state).sum()) for state, why in _REASONS.items()})
    columns = dict(first.names)
    if "rating" in columns and given.min_rating is None:
        columns["rating"] += " (not used)"
    (user_numbers, user_ids), (item_numbers, item_ids) = (
        in_natural_order(ids.filter(whole)) for ids in (users, items)
    )
    return Rows(
        user_numbers,
        item_numbers,
        user_ids,
        item_ids,
        states[kept],
        parts[kept],
        None if moments is None else moments[kept],
        split,
        columns,
        dropped,
    )


def _kind_of_split(given: Description, has_times: bool) -> str:
    if given.test:
        return "given"
    if given.split == "latest" and not (has_times or given.ordered):
        raise InputError(
            'split = "latest" needs a time column, or ordered = true if the rows are in time order'
        )
    return given.split or ("time" if has_times else "latest" if given.ordered else "user")


def _table(source: Path | pd.DataFrame, given: Description) -> Table:
    needed = ["user", "item"]
    needed += ["rating"] if given.min_rating is not None else []
    needed += ["time"] if given.split in ("time", "last") else []
    is_time_blind = (given.split == "user" or given.test) and not given.ordered
    maybe = ["rating", "label", *([] if is_time_blind else ["time"])]
    optional = [role for role in maybe if role not in needed]
    named: Any = given.columns_of(source) if isinstance(source, Path) else given.columns
    table = read_table(source, Wanted(needed, optional, named))
    if len(table) == 0:
        raise InputError(f"{table.source} has no rows")
    return table


def _states(table: Table, given: Description) -> np.ndarray:
    states = np.full(len(table), _TAKEN, np.int8)
    if "label" in table.columns:
        labels = _labels(table)
        states[labels <= 0], states[np.isnan(labels)] = _LABEL_0, _NO_VALUE
    if given.min_rating is not None:
        ratings = numbers(table, "rating", given.decimal)
        states[ratings < given.min_rating], states[np.isnan(ratings)] = _LOW, _NO_VALUE
    elif "rating" in table.columns and _says_yes_or_no(table):
        raise InputError(
            f"{table.source}: the column {table.names['rating']!r} looks like likes and dislikes; "
            "in a dataset TOML, give min_rating = 1 to keep the likes, or columns.rating = false"
        )
    return states


def _labels(table: Table) -> np.ndarray:
    remedy = "if that column is no label, give columns.label = false in a dataset TOML"
    try:
        labels = numbers(table, "label")
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error
    if (wrong := ~np.isin(labels, (-1, 0, 1)) & ~np.isnan(labels)).any():
        value = str(table.columns["label"][int(wrong.argmax())].as_py())
        raise InputError(
            f"{table.place_of('label', value)}: the label {value} is not 0 or 1; {remedy}"
        )
    return labels


def _says_yes_or_no(table: Table) -> bool:
    distinct = table.columns["rating"].unique().drop_null()[:10].to_pylist()
    values = {re.sub(r"[.,]0*$", "", str(value).lower()) for value in distinct}
    return len(values) > 1 and values <= {"-1", "0", "1", "true", "false"}
