"""Weights a new history as a model that trained on recency weights expects."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

_USERS_MEASURED = 500


def ages_of(places: csr_array) -> csr_array:
    """Turn numbers that rise along each history into ages: near 1 for its first item, then to 0."""
    lengths = np.diff(places.indptr)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    ages = np.empty(len(rows))
    from_last = places.indptr[1:][rows] - np.arange(len(rows)) - 0.5
    ages[np.lexsort((places.data, rows))] = from_last / lengths[rows]
    return csr_array((ages, places.indices, places.indptr), shape=places.shape)


def recency_of(histories: csr_array) -> float:
    """Return the r for which a typical training user's weights fall as `exp(-r * age)`.

    It is the method's `time.recency` where ages run along each history. Where they run along the
    whole log, it is the median over users, since a new history has an order and no dates.
    """
    long_enough = np.flatnonzero(np.diff(histories.indptr) > 1)
    some = histories[long_enough[:: len(long_enough) // _USERS_MEASURED + 1]]
    if (some.data == 1).all():
        return 0.0
    ages, logs = ages_of(some).data - 0.5, np.log(some.data, dtype=float)
    parts = [slice(*ends) for ends in pairwise(some.indptr)]
    slopes = [ages[part] @ logs[part] / (ages[part] @ ages[part]) for part in parts]
    return round(-float(np.median(slopes)), 3)


def weighted(ages: csr_array, recency: float) -> csr_array:
    """Return `exp(-recency * age)` for each item, scaled to a mean of 1 in each history."""
    lengths = np.diff(ages.indptr)
    rows, weights = np.repeat(np.arange(len(lengths)), lengths), np.exp(-recency * ages.data)
    weights *= lengths[rows] / np.bincount(rows, weights)[rows]
    return csr_array((weights.astype(np.float32), ages.indices, ages.indptr), shape=ages.shape)
