"""Reads new users' rows by the rules that the log was read with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from study.datasets.dataset import Dataset
from study.datasets.logs.events import Events, read_events
from study.datasets.logs.folders import checked
from study.datasets.tables.ids import places_among
from study.datasets.tables.placement import MissingColumn
from trainables.errors import InputError
from trainables.portable.recommender import in_order


@dataclass(frozen=True)
class Histories:
    """A row for each user of the file, in the order in which they first appear."""

    users: list[str]
    liked: csr_array
    """The items that the model is told of, with their places in time."""
    named: csr_array
    """Those too that are below `min_rating` or labelled 0."""
    in_log: np.ndarray
    """Each user's number in the log or, for a new one, the number of the log's users."""
    notes: list[str]


def read_histories(
    source: Path | pd.DataFrame,
    dataset: Dataset,
    columns: str | None = None,
    with_order: bool = True,
) -> Histories:
    """Read a table like the log. `columns` is its own `--columns`, if it is laid out otherwise.

    Times are read only `with_order`, so that they cannot stop a model that has no use for them.
    """
    try:
        events = _read(source, dataset, columns, with_order and dataset.order is not None)
    except InputError as error:
        raise InputError(str(error).replace("--columns", "--history-columns")) from error
    if len(events.users) == 0:
        raise InputError("the history has no row with both a user and an item")
    rows, users = pd.factorize(events.users)
    user_ids, logged = events.user_ids.take(users), [*dataset.user_ids, *dataset.dropped_user_ids]
    in_log = places_among(user_ids, pa.array(logged, pa.string())).fill_null(len(logged)).to_numpy()
    numbers = places_among(events.item_ids, pa.array(dataset.item_ids, pa.string()))
    items = numbers.fill_null(-1).to_numpy()[events.items].astype(np.int64)
    known, shape = items >= 0, (len(users), len(dataset.item_ids))
    order = np.arange(len(rows)) if events.times is None else events.times.argsort(kind="stable")
    liked = order[(known & events.taken)[order]]

    notes = [f"history: {count:,} {why}" for why, count in events.dropped.items() if count]
    if not known.all():
        example = events.item_ids[events.items[~known][0]].as_py()
        notes.append(
            f"history: {(~known).sum():,} of {len(known):,} rows name an item that the model "
            f"does not know, such as {example!r}"
        )
    if returning := int((in_log < len(logged)).sum()):
        notes.append(
            f"history: {returning:,} users are also in the log; their lists come from these rows "
            "alone, and leave out their items in the log too"
        )
    return Histories(
        user_ids.to_pylist(),
        in_order(rows[liked], items[liked], shape),
        in_order(rows[known], items[known], shape),
        in_log,
        notes,
    )


def _read(
    source: Path | pd.DataFrame, dataset: Dataset, columns: str | None, has_order: bool
) -> Events:
    """Read with the first layout that finds a user and an item column."""
    keys = {**dataset.reading, "ordered": has_order, "split": None if has_order else "user"}
    if columns:
        return _read_what_is_there(source, keys, checked({"columns": columns}).columns, True)
    errors = []
    for layout in _layouts(source, dataset):
        try:
            return _read_what_is_there(source, keys, layout)
        except MissingColumn as error:
            errors.append(error)
    raise errors[-1]


def _layouts(source: Path | pd.DataFrame, dataset: Dataset) -> Iterator[dict[str, Any]]:
    """Yield the log's names for its columns, then the usual names, then the log's positions."""
    unused = {"rating": False} if dataset.reading.get("min_rating") is None else {}
    used = {role: name for role, name in dataset.columns.items() if role not in unused}
    numbers = {
        role: int(found[1])
        for role, name in used.items()
        if (found := re.fullmatch(r"column (\d+)", name))
    }
    if used and not numbers:
        yield used | unused
    yield unused
    if numbers:
        yield numbers | unused | {"time": numbers.get("time", False)}
    elif not used and isinstance(source, Path) and ".txt" in source.suffixes:
        yield {"user": 1, "items": 2}


def _read_what_is_there(
    source: Path | pd.DataFrame, keys: dict[str, Any], columns: dict[str, Any], insist: bool = False
) -> Events:
    """A history may lack the log's ratings, labels or times, and then all its rows count."""
    try:
        return read_events(source, checked(keys | {"columns": columns}))
    except MissingColumn as error:
        if error.role in ("user", "item") or (insist and columns.get(error.role)):
            raise
        if columns.get(error.role):
            columns = {role: name for role, name in columns.items() if role != error.role}
        else:
            keys = keys | {"min_rating": None}
    return _read_what_is_there(source, keys, columns, insist)
