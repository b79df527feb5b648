"""Metrics beyond accuracy, from each user's stored top list."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from trainables.data import Ids, Interactions
from trainables.metrics.accuracy import PerUser

LIST_LENGTH = 100
"""How much of each user's list is stored, and so the largest K of these metrics."""

NO_ITEM = -1

Mask = NDArray[np.bool_]


class _Top(NamedTuple):
    """The top K of all users: as a user-by-item matrix, and summed for each item."""

    matrix: scipy.sparse.csr_array
    exposure: Ids


@dataclass(frozen=True, eq=False)
class TopLists:
    """A model's lists, with the data that judges them. A user's own metric is handed one."""

    users: Ids
    """The users who have a held-out item, in rising order."""
    items: NDArray[np.int32]
    """A row for each of `users`, best first. `NO_ITEM` fills it if too few unseen items exist."""
    held_out: Interactions
    user_degrees: Ids
    """The number of training pairs of each user of the dataset."""
    item_degrees: Ids
    catalogue: Mask
    """Which items count: all of them, or one group."""
    _tops: dict[int, _Top] = field(default_factory=dict, repr=False)
    """By K. The groups of items share it, since they have the same lists."""

    @cached_property
    def hits(self) -> Mask:
        """Whether each of `items` is held out for its user."""
        is_held_out = self.held_out.contains(self.users[:, None], self.items.astype(np.int64))
        return is_held_out & (self.items != NO_ITEM)

    @property
    def relevant(self) -> Ids:
        """The number of held-out items of each of `users`."""
        return self.held_out.user_degrees[self.users]

    def exposure(self, k: int) -> Ids:
        """Return, for each item that counts, the number of users who have it in their top K."""
        return self._top(k).exposure[self.catalogue]

    def mean_of(self, values: NDArray, k: int) -> PerUser:
        """Return each user's mean of a value of items, over those in their top K that count."""
        listed = self._top(k).matrix
        totals, counts = listed @ (values * self.catalogue), listed @ self.catalogue.astype(float)
        return totals / np.where(counts > 0, counts, np.nan)

    def _top(self, k: int) -> _Top:
        if k not in self._tops:
            top = np.ascontiguousarray(self.items[:, :k])
            is_item = top != NO_ITEM
            items, starts = top[is_item], np.append(0, np.cumsum(is_item.sum(1))).astype(np.int32)
            shape = len(top), len(self.catalogue)
            matrix = scipy.sparse.csr_array((np.ones(len(items)), items, starts), shape)
            self._tops[k] = _Top(matrix, np.bincount(items, minlength=shape[1]))
        return self._tops[k]

    def of_users(self, group: Mask) -> "TopLists":
        """Return the lists of the users that `group` marks."""
        kept = group[self.users]
        held_out = self.held_out.where(group[self.held_out.users])
        users, items = self.users[kept], self.items[kept]
        return replace(self, users=users, items=items, held_out=held_out, _tops={})

    def of_items(self, group: Mask) -> "TopLists":
        """Return the same lists, in which only the items that `group` marks count."""
        held_out = self.held_out.where(group[self.held_out.items])
        return replace(self, held_out=held_out, catalogue=group)


def coverage(lists: TopLists, k: int) -> float:
    """The share of the items that are in anyone's top K."""
    return float(np.mean(lists.exposure(k) > 0))


def novelty(lists: TopLists, k: int) -> PerUser:
    """The mean over the top K of -log2(the share of users who had the item in training)."""
    shares = np.maximum(lists.item_degrees, 1) / len(lists.user_degrees)
    return lists.mean_of(-np.log2(shares), k)


def average_popularity(lists: TopLists, k: int) -> PerUser:
    """The mean over the top K of the item's number of training users."""
    return lists.mean_of(lists.item_degrees, k)


def gini(lists: TopLists, k: int) -> float:
    """Gini's coefficient of how often each item is in a top K: 0 if all are equally often."""
    counts = np.sort(lists.exposure(k))
    n, total = len(counts), float(counts.sum())
    return float((2 * np.arange(1, n + 1) - n - 1) @ counts) / (n * total) if total else np.nan


class ListFormula(NamedTuple):
    """A metric of lists, for any K. It gives one number, or one for each user."""

    title: str
    function: Callable[[TopLists, int], PerUser | float]
    lower_is_better: bool = False
    decimals: int = 4


LIST_FORMULAS = {
    "coverage": ListFormula("Coverage", coverage),
    "novelty": ListFormula("Novelty", novelty, decimals=3),
    "popularity": ListFormula("Popularity", average_popularity, lower_is_better=True, decimals=1),
    "gini": ListFormula("Gini", gini, lower_is_better=True),
}
