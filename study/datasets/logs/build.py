"""From a log's rows to a dataset: distinct pairs, k-core filtering, the parts and the numbering."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from study.datasets.dataset import Dataset
from study.datasets.logs.description import Description
from study.datasets.logs.events import TEST, TRAIN, VALIDATION, Rows, read_rows
from study.datasets.logs.graph import read_graph
from study.datasets.splits import TEST_SHARE, VALIDATION_SHARE, last_of_each_user, places_from_last
from trainables.data import Ids, Interactions
from trainables.errors import InputError

_LEFT_OUT = 3


def read_log(log: Path | pd.DataFrame, given: Description, name: str) -> Dataset:
    rows = read_rows(log, given)
    firsts = _first_row_of_each_pair(rows)
    users, items = rows.users[firsts], rows.items[firsts]
    dropped = {**rows.dropped, "repeats of a pair": int(rows.taken.sum()) - len(users)}
    core = _core(users, items, given.core)
    dropped[f"pairs outside the {given.core}-core of the whole log"] = int((~core).sum())
    firsts, users, items = firsts[core], users[core], items[core]
    if len(users) == 0:
        counts = ", ".join(f"{count:,} {why}" for why, count in dropped.items() if count)
        raise InputError(
            f"{name} has no interactions left, after dropping {counts or 'label-0 rows'}"
        )
    timed = rows.split in ("time", "last")
    times = None if rows.times is None else rows.times[firsts]
    order = _order(times, firsts if given.ordered else None)
    parts = rows.parts[firsts]
    if times is not None and rows.split == "time":
        parts = _by_time(times)
    elif order is not None and rows.split == "last":
        parts = _leave_last_out(users, order)
    elif order is not None and rows.split == "latest":
        parts = np.where(last_of_each_user(users, order, TEST_SHARE), TEST, TRAIN)
    user_numbers, user_ids, user_counts = _number_by_part(users, parts, rows.user_ids)
    item_numbers, item_ids, item_counts = _number_by_part(items, parts, rows.item_ids)
    n_users, n_items = user_counts[TEST], item_counts[TEST]

    def pairs_in(chosen: np.ndarray, last_part: int) -> Interactions:
        numbers = user_numbers[users[chosen]], item_numbers[items[chosen]]
        return Interactions.from_pairs(*numbers, user_counts[last_part], item_counts[last_part])

    def rows_of(chosen: np.ndarray, most_users: int) -> Interactions:
        who, what = user_numbers[rows.users[chosen]], item_numbers[rows.items[chosen]]
        known = (who < most_users) & (what < n_items)
        return Interactions.from_pairs(who[known], what[known], most_users, n_items)

    known = np.flatnonzero(parts < TEST)
    known = known[(user_numbers[users[known]] * n_items + item_numbers[items[known]]).argsort()]
    positives, negatives = pairs_in(parts < TEST, VALIDATION), None
    if rows.split == "user" and rows.label_0.any():  # labelled rows are split at random
        negatives = rows_of(rows.label_0, n_users)
        negatives = negatives.where(~positives.contains(negatives.users, negatives.items))
    dropped["label-0 rows"] = int(rows.label_0.sum()) - len(negatives or ())
    return Dataset(
        name,
        positives,
        user_ids[:n_users],
        item_ids[:n_items],
        test=None if rows.split == "user" else pairs_in(parts == TEST, TEST),
        validation=pairs_in(parts == VALIDATION, VALIDATION) if timed or given.validation else None,
        negatives=negatives,
        graph=read_graph(given.graph, given.links, item_ids[:n_items]) if given.graph else None,
        dropped={why: count for why, count in dropped.items() if count},
        split=rows.split,
        columns=rows.columns,
        files=list(given.files.values()),
        dropped_user_ids=user_ids[n_users:],
        dropped_pairs=rows_of(~rows.taken | (user_numbers[rows.users] >= n_users), len(user_ids)),
        order=None if order is None else order[known],
        times=None if times is None else times[known],
    )


def _first_row_of_each_pair(rows: Rows) -> Ids:
    """A pair counts when it first happens, so a held-out item is never one that ranking masks."""
    taken = np.flatnonzero(rows.taken)
    codes = rows.users[taken] * len(rows.item_ids) + rows.items[taken]
    keys = [codes] if rows.times is None else [rows.times[taken], rows.parts[taken], codes]
    by_pair = np.lexsort(keys)
    return taken[by_pair[np.diff(codes[by_pair], prepend=-1) > 0]]


def _order(times: np.ndarray | None, rows: Ids | None) -> Ids | None:
    """Each pair's place in time. Ties go by the rows' order if that counts, and else by lot."""
    if times is None:
        return rows
    ties = np.random.RandomState(0).random_sample(len(times)) if rows is None else rows
    return np.lexsort((ties, times)).argsort()


def _core(users: Ids, items: Ids, least: int) -> np.ndarray:
    """The pairs that stay when users and items with fewer than `least` go, again and again."""
    kept, before = np.arange(len(users)), 0
    while least > 1 and len(kept) != before:
        before, left = len(kept), (users[kept], items[kept])
        kept = kept[np.minimum(*(np.bincount(ids)[ids] for ids in left)) >= least]
    return np.bincount(kept, minlength=len(users)) > 0


def _by_time(times: np.ndarray) -> np.ndarray:
    """Pairs of the same moment stay together, on the later side unless that empties the earlier."""
    parts = np.full(len(times), TRAIN, np.int8)
    for part, share in [(TEST, TEST_SHARE), (VALIDATION, VALIDATION_SHARE)]:
        earlier = parts == TRAIN
        cut = np.quantile(times[earlier], 1 - share, method="higher")
        parts[earlier & (times > cut if cut == times.min() else times >= cut)] = part
    return parts


def _leave_last_out(users: Ids, order: Ids) -> np.ndarray:
    """Test on each user's last pair and validate on the one before. The first always trains."""
    from_last = places_from_last(users, order)
    is_first = from_last == np.bincount(users)[users] - 1
    return np.where(is_first, TRAIN, (TEST - from_last).clip(min=TRAIN))


def _number_by_part(
    ids: Ids, parts: np.ndarray, texts: pa.Array
) -> tuple[Ids, list[str], list[int]]:
    """Training's ids come first, so that no stage's model has a row for a later stage's ids.

    Returns each old number's new one, the ids in their new order, and the count up to each part.
    """
    first = np.full(len(texts), _LEFT_OUT)
    for part in (TEST, VALIDATION, TRAIN):
        first[ids[parts == part]] = part
    order = first.argsort(kind="stable")
    return (
        order.argsort(),
        texts.take(order).to_pylist(),
        np.bincount(first, minlength=3).cumsum().tolist(),
    )
