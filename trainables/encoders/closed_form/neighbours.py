"""Keeps each item's nearest neighbours, without ever holding a dense items x items matrix."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import scipy.sparse

from trainables.needs import Needs, Sizes, to_rank

Row: TypeAlias = tuple[np.ndarray, np.ndarray]
"""The columns and the values of a sparse matrix's row."""
Similarity = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""An item, the items that share a user with it, and how much they share -> their similarities."""

_PAIRS_AT_ONCE = 1 << 24


def nearest(
    left: scipy.sparse.csr_array, right: scipy.sparse.csr_array, similarity: Similarity, kept: int
) -> scipy.sparse.csr_array:
    """Return, in row i, item i's `kept` largest positive similarities to other items.

    What two items share is their entry in `left.T @ right`.
    """
    by_item, n_items = left.T.tocsr(), left.shape[1]
    size = max(1, _PAIRS_AT_ONCE // n_items)

    def similarities() -> Iterator[Row]:
        for first in range(0, n_items, size):
            block = by_item[first : first + size] @ right
            for item, (others, shared) in enumerate(rows_of(block), start=first):
                values = similarity(item, others, shared.astype(float))
                yield others, np.where(others == item, 0, values)

    return largest(similarities(), kept)


def rows_of(matrix: scipy.sparse.csr_array) -> Iterator[Row]:
    """Yield each row of a sparse matrix."""
    for start, end in pairwise(matrix.indptr):
        yield matrix.indices[start:end], matrix.data[start:end]


def largest(rows: Iterable[Row], kept: int) -> scipy.sparse.csr_array:
    """Return the square matrix of each row's largest positive values. Ties go to the lower id."""
    columns, values = [], []
    for ids, row in rows:
        bar = np.partition(row, -kept)[-kept] if len(row) > kept else 0
        best = np.flatnonzero((row >= bar) & (row > 1e-12))  # below that it is a rounded zero
        best = best[np.lexsort((ids[best], -row[best]))[:kept]]
        columns.append(ids[best])
        values.append(row[best])
    starts = np.cumsum([0, *map(len, columns)])
    arrays = np.concatenate(values), np.concatenate(columns), starts
    return scipy.sparse.csr_array(arrays, shape=(len(columns), len(columns)))


def with_unit_sums(weights: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Return `weights` with each row scaled to sum to 1."""
    return scipy.sparse.diags_array(1 / weights.sum(1).clip(min=1e-30)) @ weights


def to_keep_neighbours(sizes: Sizes, kept: int) -> Needs:
    """Return the cost of finding this many neighbours for each item, and of ranking by them."""
    entries = sizes.items * min(kept, sizes.items)
    return to_rank(sizes) + Needs(
        seconds=2e-7 * sizes.pairs**2 / sizes.users + 5e-5 * sizes.items,
        memory=40 * entries,
        scoring_seconds=2e-8 * sizes.pairs * entries / sizes.items,
    )
