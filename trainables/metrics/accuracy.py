"""Metrics of accuracy: each goes from stored ranks and a cutoff K to a score for each user."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainables.data import Ids

MAX_RANK = 200
"""The deepest rank that is stored, and so the largest K."""

PerUser = NDArray[np.float64]


class Hits(NamedTuple):
    """The held-out pairs that made their users' lists, sorted by user and then by rank."""

    user: Ids
    """Counted among the users who have a held-out pair."""
    rank: Ids
    number: Ids
    """1 for a user's first hit, 2 for their second, and so on."""


@dataclass(frozen=True, eq=False)
class Ranks:
    """Where each held-out item stands in its user's list."""

    ranks: NDArray[np.uint8]
    """One for each pair, sorted by user and then by item: 1 is the top, and 0 is off the list."""
    pairs_per_user: Ids
    """One for each user of the dataset."""

    @cached_property
    def relevant(self) -> Ids:
        """The number of held-out items of each user who has any."""
        return self.pairs_per_user[self.pairs_per_user > 0]

    @cached_property
    def hits(self) -> Hits:
        """The pairs that have a rank."""
        listed = self.ranks > 0
        users = np.repeat(np.arange(len(self.relevant)), self.relevant)[listed]
        user, rank = np.divmod(np.sort(users * 256 + self.ranks[listed]), 256)
        counts = np.bincount(user)
        first_of_user = np.repeat(np.cumsum(counts) - counts, counts)
        return Hits(user, rank, np.arange(len(user)) - first_of_user + 1)

    def where(self, keep: NDArray[np.bool_]) -> "Ranks":
        """Return the ranks of the pairs that `keep` marks, as if no others were held out."""
        places = np.flatnonzero(keep)
        ends = np.searchsorted(places, np.cumsum(self.pairs_per_user))
        return Ranks(self.ranks[places], np.diff(ends, prepend=0))

    def total(self, k: int, gain: PerUser | float = 1.0) -> PerUser:
        """Return each user's sum of `gain`, a value for each hit, over the hits in their top K."""
        gains = gain * (self.hits.rank <= k)
        return np.bincount(self.hits.user, gains, len(self.relevant)).astype(float)

    def per_user(self, metric: str) -> PerUser:
        """Return a ranking metric, such as `ndcg_at_20`, for each user who has a held-out item."""
        name, _, k = metric.rpartition("_at_")
        return FORMULAS[name].function(self, int(k))

    def score(self, metric: str) -> float:
        """Return the mean of a ranking metric over the users."""
        return float(self.per_user(metric).mean())

    def scores(self, metrics: Iterable[str]) -> dict[str, float]:
        """Return the mean of each ranking metric among `metrics`."""
        return {metric: self.score(metric) for metric in metrics if is_ranking(metric)}


class Formula(NamedTuple):
    """A ranking metric, for any K."""

    title: str
    function: Callable[[Ranks, int], PerUser]


FORMULAS: dict[str, Formula] = {}


def formula(name: str, title: str) -> Callable[[Callable[[Ranks, int], PerUser]], Callable]:
    """Make the decorated function the metric `NAME_at_K`, which tables head `TITLE@K`."""

    def register(function: Callable[[Ranks, int], PerUser]) -> Callable:
        FORMULAS[name] = Formula(title, function)
        return function

    return register


@formula("recall", "Recall")
def recall(ranks: Ranks, k: int) -> PerUser:
    """The share of the user's held-out items that are in the top K."""
    return ranks.total(k) / ranks.relevant


@formula("ndcg", "NDCG")
def ndcg(ranks: Ranks, k: int) -> PerUser:
    """The discounted gain of the top K, divided by that of the best possible list."""
    discounts = 1 / np.log2(np.arange(1, MAX_RANK + 1) + 1)
    ideal = discounts.cumsum()[np.minimum(ranks.relevant, k) - 1]
    return ranks.total(k, discounts[ranks.hits.rank - 1]) / ideal


@formula("precision", "Precision")
def precision(ranks: Ranks, k: int) -> PerUser:
    """The share of the K places that hold a held-out item."""
    return ranks.total(k) / k


@formula("hit", "Hit")
def hit_rate(ranks: Ranks, k: int) -> PerUser:
    """1 if any held-out item is in the top K, and otherwise 0."""
    return np.minimum(ranks.total(k), 1.0)


@formula("mrr", "MRR")
def reciprocal_rank(ranks: Ranks, k: int) -> PerUser:
    """1 / the rank of the first held-out item, or 0 if none is in the top K."""
    return ranks.total(k, (ranks.hits.number == 1) / ranks.hits.rank)


@formula("map", "MAP")
def average_precision(ranks: Ranks, k: int) -> PerUser:
    """The sum of the precision at each hit in the top K, divided by all the held-out items."""
    return ranks.total(k, ranks.hits.number / ranks.hits.rank) / ranks.relevant


def is_clear_gain(differences: PerUser) -> bool:
    """Tell whether the mean of paired differences is more than one standard error above 0."""
    return bool(differences.mean() * len(differences) ** 0.5 > differences.std())


def is_ranking(metric: str) -> bool:
    """Return whether a metric can be computed from ranks."""
    return metric.rpartition("_at_")[0] in FORMULAS
