"""From a log's rows to a dataset: distinct pairs, k-core filtering, the parts and the numbering."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from study.datasets.dataset import Dataset
from study.datasets.logs.description import Description
from study.datasets.logs.events import TEST, TRAIN, VALIDATION, Events, read_events
from study.datasets.logs.knowledge import read_knowledge
from study.datasets.splits import TEST_SHARE, VALIDATION_SHARE, last_of_each_user, places_from_last
from study.datasets.tables.files import part_files
from trainables.data import Ids, Interactions
from trainables.errors import InputError

_LEFT_OUT = 3


@dataclass(frozen=True)
class _Pairs:
    """Distinct pairs, each with the earliest part, row and time that it has."""

    users: Ids
    items: Ids
    parts: np.ndarray
    rows: Ids | None
    """None where the order of the rows means nothing."""
    times: np.ndarray | None

    def __getitem__(self, chosen: np.ndarray) -> "_Pairs":
        rows = None if self.rows is None else self.rows[chosen]
        times = None if self.times is None else self.times[chosen]
        return _Pairs(self.users[chosen], self.items[chosen], self.parts[chosen], rows, times)


def read_log(log: Path | pd.DataFrame, given: Description, name: str) -> Dataset:
    """Read a log, filter it and cut its test part as the description says."""
    events = read_events(log, given)
    split = _kind_of_split(given, events)
    pairs, dropped = _distinct_pairs(events)
    if given.core > 1:
        core = _core(pairs.users, pairs.items, given.core)
        dropped[f"pairs outside the {given.core}-core of the whole log"] = int((~core).sum())
        pairs = pairs[core]
    if len(pairs.users) == 0:
        counts = ", ".join(f"{count:,} {why}" for why, count in dropped.items() if count)
        raise InputError(
            f"{name} has no interactions left, after dropping {counts or 'label-0 rows'}"
        )
    if given.test and not (pairs.parts == TEST).any():
        raise InputError(f"{given.test} has no pair to test: each is dropped, or also in training")
    dataset = _numbered(name, split, events, _cut(pairs, split))
    dropped["label-0 rows"] = int(events.label_0.sum()) - len(dataset.negatives or ())
    if given.graph:
        # Choosing must not depend on the items that only the test part names, even by their number.
        item_lists = dataset.item_ids, dataset.item_ids[: dataset.positives.n_items]
        graph, known = read_knowledge(given.graph, given.links, *item_lists)
        dataset = replace(dataset, graph=graph, knowledge_before_test=known)
    return replace(
        dataset,
        validation=dataset.validation if split in ("time", "last") or given.validation else None,
        dropped={why: count for why, count in dropped.items() if count},
        reading=given.model_dump(include={"min_rating", "day_first", "decimal"}),
        files=[file for path in given.files.values() for file in part_files(path)],
    )


def _kind_of_split(given: Description, events: Events) -> str:
    if given.test:
        return "given"
    if given.split == "latest" and events.times is None and not events.ordered:
        raise InputError(
            'split = "latest" needs a time column, or ordered = true if the rows are in time order'
        )
    if given.split:
        return given.split
    if given.log and given.log.name == "train.txt" and not (events.columns or events.ordered):
        raise InputError(
            f"cannot read {given.log.with_name('test.txt')}: there is no such file; to draw a test "
            'part from train.txt, give split = "user" in a dataset TOML'
        )
    if events.times is not None:
        return "time"
    return "latest" if events.ordered else "user"


def _distinct_pairs(events: Events) -> tuple[_Pairs, dict[str, int]]:
    """A pair counts when it first happens, so a held-out item is never one that ranking masks."""
    n_items, taken = len(events.item_ids), events.taken
    codes, rows = _sorted_with_places(np.where(taken, events.users * n_items + events.items, -1))
    left_out = len(taken) - np.count_nonzero(taken)
    codes, rows = codes[left_out:], rows[left_out:]
    parts = events.parts[rows]
    is_first = np.diff(codes, prepend=-1) > 0
    repeats = np.flatnonzero(~is_first)
    pair_of_repeat = repeats - np.arange(len(repeats)) - 1

    def of_each_pair(choose: np.ufunc, values: np.ndarray) -> np.ndarray:
        chosen = values[is_first]
        choose.at(chosen, pair_of_repeat, values[repeats])
        return chosen

    times = None
    if events.times is not None:
        times = of_each_pair(np.minimum, np.where(parts == TEST, np.inf, events.times[rows]))
    codes = codes[is_first]
    users = codes // max(n_items, 1)
    items = codes - users * n_items
    first_rows = of_each_pair(np.minimum, rows) if events.ordered else None
    pairs = _Pairs(users, items, of_each_pair(np.minimum, parts), first_rows, times)
    shared = int((of_each_pair(np.maximum, parts) > pairs.parts).sum())
    return pairs, {
        **events.dropped,
        "repeats of a pair": len(repeats) - shared,
        "held-out pairs that are also training pairs": shared,
    }


def _sorted_with_places(codes: Ids) -> tuple[Ids, Ids]:
    """Sort the codes, and say where each stood.

    Where both fit in one integer, sorting those is five times quicker than `argsort`.
    """
    bits = len(codes).bit_length()
    if int(codes.max(initial=0)).bit_length() + bits > 63:
        places = codes.argsort()
        return codes[places], places
    codes <<= bits
    codes |= np.arange(len(codes))
    codes.sort()
    return codes >> bits, codes & ((1 << bits) - 1)


def _core(users: Ids, items: Ids, least: int) -> np.ndarray:
    """Mark the pairs that stay when users and items with fewer than `least` go, again and again."""
    kept, before = np.arange(len(users)), 0
    while len(kept) != before:
        before, left = len(kept), (users[kept], items[kept])
        kept = kept[np.minimum(*(np.bincount(ids)[ids] for ids in left)) >= least]
    return np.bincount(kept, minlength=len(users)) > 0


def _cut(pairs: _Pairs, split: str) -> _Pairs:
    """Give each pair its part. Under `user` the seed does that later."""
    if split in ("user", "given"):
        return pairs
    if split == "time" and pairs.times is not None:
        return replace(pairs, parts=_by_time(pairs.times))
    order = _order(pairs)
    assert order is not None
    if split == "last":
        parts = _leave_last_out(pairs.users, order)
    else:
        parts = np.where(last_of_each_user(pairs.users, order, TEST_SHARE), TEST, TRAIN)
    return replace(pairs, parts=parts, rows=order)


def _order(pairs: _Pairs) -> Ids | None:
    """Rank the pairs in time. Ties go by the rows' order if that counts, and else by lot."""
    if pairs.times is None:
        return pairs.rows
    lots = np.random.RandomState(0).random_sample(len(pairs.times))
    return np.lexsort((lots if pairs.rows is None else pairs.rows, pairs.times)).argsort()


def _by_time(times: np.ndarray) -> np.ndarray:
    """Pairs of the same moment stay together, on the later side unless that empties the earlier."""
    parts = np.full(len(times), TRAIN, np.int8)
    for part, share in [(TEST, TEST_SHARE), (VALIDATION, VALIDATION_SHARE)]:
        earlier = parts == TRAIN
        cut = np.quantile(times[earlier], 1 - share, method="higher", overwrite_input=True)
        parts[earlier & (times > cut if cut == times.min() else times >= cut)] = part
    return parts


def _leave_last_out(users: Ids, order: Ids) -> np.ndarray:
    """Test on each user's last pair and validate on the one before. The first always trains."""
    from_last = places_from_last(users, order)
    is_first = from_last == np.bincount(users)[users] - 1
    return np.where(is_first, TRAIN, (TEST - from_last).clip(min=TRAIN))


def _numbered(name: str, split: str, events: Events, pairs: _Pairs) -> Dataset:
    """Make the dataset, with its ids numbered by the part that first names them."""
    user_numbers, user_ids, user_counts = _number_by_part(pairs.users, pairs.parts, events.user_ids)
    item_numbers, item_ids, item_counts = _number_by_part(pairs.items, pairs.parts, events.item_ids)
    n_users, n_items = user_counts[TEST], item_counts[TEST]
    pairs = replace(pairs, users=user_numbers[pairs.users], items=item_numbers[pairs.items])

    def as_interactions(chosen: _Pairs, last_part: int) -> Interactions:
        return Interactions(
            chosen.users, chosen.items, user_counts[last_part], item_counts[last_part]
        )

    def rows_of(chosen: np.ndarray, most_users: int) -> Interactions:
        who, what = user_numbers[events.users[chosen]], item_numbers[events.items[chosen]]
        known = (who < most_users) & (what < n_items)
        return Interactions.from_pairs(who[known], what[known], most_users, n_items)

    # A stable sort is quick here, since few pairs are out of order.
    order = (pairs.users * n_items + pairs.items).argsort(kind="stable")
    parts = pairs.parts[order]
    known, test = pairs[order[parts < TEST]], pairs[order[parts == TEST]]
    positives, negatives = as_interactions(known, VALIDATION), None
    if split == "user" and events.label_0.any():  # labelled rows are split at random
        negatives = rows_of(events.label_0, n_users)
        negatives = negatives.where(~positives.contains(negatives.users, negatives.items))
    is_dropped = ~events.taken | (user_numbers >= n_users)[events.users]
    return Dataset(
        name,
        positives,
        user_ids[:n_users],
        item_ids[:n_items],
        test=None if split == "user" else as_interactions(test, TEST),
        validation=positives.where(known.parts == VALIDATION),
        negatives=negatives,
        split=split,
        columns=events.columns,
        format=events.format,
        notes=events.notes,
        dropped_user_ids=user_ids[n_users:],
        dropped_pairs=rows_of(is_dropped, len(user_ids)),
        order=known.times if split == "time" else _order(known),
        test_order=test.times if split == "time" else _order(test),
        times=known.times,
    )


def _number_by_part(
    ids: Ids, parts: np.ndarray, texts: pa.Array
) -> tuple[Ids, list[str], list[int]]:
    """Number training's ids first, so that no stage's model has a row for a later stage's ids.

    Returns each old number's new one, the ids in their new order, and the count up to each part.
    """
    first = np.full(len(texts), _LEFT_OUT, np.int8)
    np.minimum.at(first, ids, parts.astype(np.int8))
    order = first.argsort(kind="stable")
    counts = np.bincount(first, minlength=3).cumsum().tolist()
    return order.argsort(), texts.take(order).to_pylist(), counts
