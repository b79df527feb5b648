"""Any metric of one cell, with each user's score where the metric has one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from trainables.errors import InputError
from trainables.metrics import Ranks, cutoff, family, is_own, is_ranking
from trainables.metrics.accuracy import PerUser
from trainables.metrics.lists import LIST_FORMULAS, TopLists

OwnMetrics = Mapping[str, Callable[[TopLists], np.ndarray]]
"""Users' own functions, by the metric's name."""


class Measured(NamedTuple):
    """A score, which is NaN if there was nothing to score."""

    score: float
    per_user: PerUser | None = None
    """For each user of the dataset, with NaN for one who was not scored."""


def measure(
    metric: str, ranks: Ranks | None, lists: TopLists | None, own: OwnMetrics
) -> Measured | None:
    """Return a metric of ranks or of lists, or None if the cell lacks what it is computed from."""
    if is_ranking(metric):
        if ranks is None:
            return None
        is_scored = ranks.pairs_per_user > 0
        return _of_users(ranks.per_user(metric), np.flatnonzero(is_scored), len(is_scored))
    if lists is None:
        return None
    if is_own(metric):
        values = _own_values(metric, lists, own)
    else:
        values = np.asarray(LIST_FORMULAS[family(metric)].function(lists, cutoff(metric)))
    if values.ndim == 0:
        return Measured(float(values))
    return _of_users(values, lists.users, len(lists.user_degrees))


def _own_values(metric: str, lists: TopLists, own: OwnMetrics) -> np.ndarray:
    if metric not in own:
        raise InputError("its file runs only for a command that names it")
    values = own[metric](lists)
    if values.dtype.kind not in "biuf" or values.shape not in ((), lists.users.shape):
        raise InputError("it must return one number, or one for each of lists.users")
    if np.isinf(values).any():
        raise InputError("it returned an infinite number")
    return values.astype(float)


def _of_users(values: PerUser, users: np.ndarray, n_users: int) -> Measured:
    per_user = np.full(n_users, np.nan)
    per_user[users] = values
    scored = values[~np.isnan(values)]
    return Measured(float(scored.mean()) if len(scored) else np.nan, per_user)
