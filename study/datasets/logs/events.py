"""A log's rows as arrays, and which of them count."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.logs.description import Description
from study.datasets.logs.doubts import check_ids, check_parts_spell_alike
from study.datasets.logs.folders import PARTS
from study.datasets.tables.columns import Columns, stacked
from study.datasets.tables.ids import Numbered, in_natural_order
from study.datasets.tables.read import read_table
from study.datasets.tables.roles import ListRule, Wanted
from study.datasets.tables.values import numbers, times
from trainables.data import Ids
from trainables.errors import InputError

TRAIN, VALIDATION, TEST = range(3)
_TAKEN, _LABEL_0, _LOW, _NO_VALUE = range(4)
_REASONS = {_LOW: "rows below min_rating", _NO_VALUE: "rows with no rating, label or time"}
_MOVIELENS_OR_NCF = r"(ratings\.dat|u\.data|u\w\.(base|test)|.*\.rating)(\.gz)?"
_PART_AS_TEXT = rf"({'|'.join(PARTS.values())})\.txt(\.gz)?"


@dataclass(frozen=True)
class Events:
    """Every row that has a user and an item, in the order of the files."""

    users: Ids
    items: Ids
    user_ids: pa.Array
    item_ids: pa.Array
    states: np.ndarray
    parts: np.ndarray
    """The file that each row came from: TRAIN, VALIDATION or TEST."""
    times: np.ndarray | None
    ordered: bool
    """Whether each user's rows are in time order."""
    columns: dict[str, str]
    format: Mapping[str, str]
    dropped: Counter[str]
    notes: list[str]

    @property
    def taken(self) -> np.ndarray:
        """Marks the rows that count as positives."""
        return self.states == _TAKEN

    @property
    def label_0(self) -> np.ndarray:
        """Marks the rows that are labelled 0."""
        return self.states == _LABEL_0


def read_events(log: Path | pd.DataFrame, given: Description) -> Events:
    """Read the log and any given parts, and number their ids together."""
    train = _read(log, given)
    tables = {TRAIN: train}
    for part, file in [(VALIDATION, given.validation), (TEST, given.test)]:
        if file:
            tables[part] = _read(file, given, train)
    states = np.concatenate([_states(table, given) for table in tables.values()])
    parts = np.repeat(np.array(list(tables), np.int8), list(map(len, tables.values())))
    moments = _times(tables, given)
    if moments is not None:
        states[~np.isfinite(moments) & (states == _TAKEN)] = _NO_VALUE
    ids = {
        role: stacked([table.ids(role) for table in tables.values()]) for role in ("user", "item")
    }
    dropped: Counter[str] = Counter()
    if ids["user"].null_count or ids["item"].null_count:
        whole = pc.and_(ids["user"].is_valid(), ids["item"].is_valid()).to_numpy()
        dropped["rows with no user or no item"] = int((~whole).sum())
        ids = {role: column.filter(whole) for role, column in ids.items()}
        states, parts = states[whole], parts[whole]
        moments = None if moments is None else moments[whole]
    dropped.update({why: int((states == state).sum()) for state, why in _REASONS.items()})
    users, items = in_natural_order(ids["user"]), in_natural_order(ids["item"])
    notes = train.placement.notes() if train.placement else []
    if given.test and not given.validation and given.ordered is None and _has_unread_times(train):
        notes.append(
            "validation pairs are random; if the test part holds each user's latest rows, give "
            "ordered = true in a dataset TOML to validate on the latest too"
        )
    for role, column in [("user", users), ("item", items)]:
        notes += check_ids(role, column, train.source)
        for part in tables.keys() - {TRAIN}:
            check_parts_spell_alike(
                role, column, parts == TRAIN, parts == part, tables[part].source
            )
    columns = train.names
    if "rating" in columns and given.min_rating is None:
        columns["rating"] += " (not used)"
    return Events(
        users=users.numbers,
        items=items.numbers,
        user_ids=users.ids,
        item_ids=items.ids,
        states=states,
        parts=parts,
        times=moments,
        ordered=_are_histories(log, train, given, users, items)
        if given.ordered is None
        else given.ordered,
        columns=columns,
        format=train.format,
        dropped=dropped,
        notes=notes,
    )


def _has_unread_times(table: Columns) -> bool:
    placement = table.placement
    return placement is not None and any(map(placement.sample.has_times, placement.unused))


def _read(source: Path | pd.DataFrame, given: Description, train: Columns | None = None) -> Columns:
    needed = ["user", "item"]
    if given.min_rating is not None:
        needed.append("rating")
    if given.split == "time" or (given.split == "last" and not given.ordered):
        needed.append("time")
    is_time_blind = (given.split == "user" or given.test) and not given.ordered
    maybe = ["rating", "label"] if is_time_blind else ["rating", "label", "time"]
    name = source.name.lower() if isinstance(source, Path) else ""
    assumed: list[str] = []
    if re.fullmatch(_MOVIELENS_OR_NCF, name):
        assumed = ["user", "item", "rating", "time"]
    elif re.fullmatch(_PART_AS_TEXT, name):
        assumed = ["user", "item", "rating"]
    optional = [role for role in maybe if role not in needed]
    lists = _list_rule(name, given, train) if len(needed) == 2 else "never"
    wanted = Wanted(needed, optional, given.columns, assumed=assumed, lists=lists)
    table = read_table(source, wanted, given.sheets)
    if len(table) == 0:
        raise InputError(f"{table.source} has no rows")
    return table


def _list_rule(name: str, given: Description, train: Columns | None) -> ListRule:
    """A file named like LightGCN's holds lists, and a held-out part is laid out like training's."""
    if "items" in given.columns:
        return "always"
    if train is not None:
        return "unless a table" if train.placement is None else "never"
    if given.columns:
        return "if ragged" if given.columns == {"user": 1, "item": 2} else "never"
    return "unless a table" if re.fullmatch(_PART_AS_TEXT, name) else "if ragged"


def _are_histories(
    log: Path | pd.DataFrame, table: Columns, given: Description, users: Numbered, items: Numbered
) -> bool:
    """Lists in one file are in time order, as sequential recommenders keep them, unless sorted."""
    if table.placement is not None or given.test or not isinstance(log, Path):
        return False
    falls = (np.diff(items.numbers) < 0) & (np.diff(users.numbers) == 0)
    return bool(falls.any()) and not re.fullmatch(_PART_AS_TEXT, log.name.lower())


def _times(tables: Mapping[int, Columns], given: Description) -> np.ndarray | None:
    if not all("time" in table.values for table in tables.values()):
        return None
    return np.concatenate(
        [times(table, given.day_first, given.decimal) for table in tables.values()]
    )


def _states(table: Columns, given: Description) -> np.ndarray:
    states = np.full(len(table), _TAKEN, np.int8)
    if "label" in table.values:
        labels = read_labels(table)
        states[labels <= 0], states[np.isnan(labels)] = _LABEL_0, _NO_VALUE
    if given.min_rating is not None:
        ratings = numbers(table, "rating", given.decimal)
        states[ratings < given.min_rating], states[np.isnan(ratings)] = _LOW, _NO_VALUE
    elif "rating" in table.values and _has_dislikes(table):
        raise InputError(
            f"{table.source}: the column {table.names['rating']!r} looks like likes and dislikes; "
            "to keep the likes, give min_rating = 1 in a dataset TOML, and to keep every row, add "
            + table.option_without("rating")
        )
    return states


def read_labels(table: Columns) -> np.ndarray:
    """Return the label column as 1, 0 or -1, with NaN for a gap."""
    remedy = ""
    if table.placement and "label" in table.placement.wanted.optional:
        remedy = f"; if that column is no label, add {table.option_without('label')}"
    try:
        labels = numbers(table, "label")
    except InputError as error:
        raise InputError(f"{error}{remedy}") from error
    if (wrong := ~np.isin(labels, (-1, 0, 1)) & ~np.isnan(labels)).any():
        value = str(table.values["label"][int(wrong.argmax())].as_py())
        raise InputError(
            f"{table.place_of('label', value)}: the label {value} is not 0 or 1{remedy}"
        )
    return labels


def _has_dislikes(table: Columns) -> bool:
    """Say whether the ratings are yes and no, or some are below zero."""
    distinct = table.values["rating"].unique().drop_null().cast(pa.string())
    values = {re.sub(r"[.,]0*$", "", value.lower()) for value in distinct[:10].to_pylist()}
    values -= {"nan", "na"}
    is_yes_or_no = values <= {"0", "1", "true", "false", "yes", "no"}
    has_negatives = pc.any(pc.match_substring_regex(distinct, "^[-\u2212][0.,]*[1-9]")).as_py()
    return len(values) > 1 and bool(is_yes_or_no or has_negatives)
