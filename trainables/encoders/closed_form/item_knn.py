from itertools import pairwise

import numpy as np
import scipy.sparse
import torch
from pydantic import PositiveInt

from trainables.data import TrainingData
from trainables.encoders.closed_form.item_item import ItemItemModel
from trainables.needs import Needs, Sizes, to_rank

_PAIRS_AT_ONCE = 1 << 24


class ItemKNN(ItemItemModel):
    """Each item's mean, moved by how the user differs from it on its most correlated items."""

    class Config(ItemItemModel.Config):
        nearest: PositiveInt = 150
        """How many other items each candidate keeps."""
        averaged: bool = True
        """Scale each candidate's weights to sum to 1, which on sparse data favours rare items."""

        def inert(self) -> set[str]:
            return {"averaged"} if self.averaged else set()

    ranges = {
        "nearest": {"low": 10, "high": 1000, "log": True},
        "averaged": {"choices": [True, False]},
    }

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        kept = sizes.items * min(config.nearest, sizes.items)
        return to_rank(sizes) + Needs(
            seconds=2e-7 * sizes.pairs**2 / sizes.users + 5e-5 * sizes.items,
            memory=40 * kept,
            scoring_seconds=2e-8 * sizes.pairs * kept / sizes.items,
        )

    def fit(self, data: TrainingData, device: torch.device) -> None:
        means = data.interactions.item_degrees / data.n_users
        weights = _nearest(self.seen, means, self.config.nearest)
        if self.config.averaged:
            weights = scipy.sparse.diags_array(1 / weights.sum(1).clip(min=1e-30)) @ weights
        bias = (means - weights @ means).astype(np.float32)
        self.keep_weights(scipy.sparse.csr_array(weights.T, dtype=np.float32), bias)


def _nearest(seen: scipy.sparse.csr_array, means: np.ndarray, kept: int) -> scipy.sparse.csr_array:
    """Return, in row i, the largest positive Pearson correlations of item i with others.

    Items that share no user correlate negatively, so the sparse product holds every candidate.
    """
    n_users, n_items = seen.shape
    by_item, size = seen.T.tocsr(), max(1, _PAIRS_AT_ONCE // n_items)
    scales = np.where((means > 0) & (means < 1), means * (1 - means), np.inf) ** -0.5
    columns, values = [], []
    for first in range(0, n_items, size):
        shared = by_item[first : first + size] @ seen
        for item, (start, end) in enumerate(pairwise(shared.indptr), start=first):
            others, counts = shared.indices[start:end], shared.data[start:end].astype(float)
            covariance = counts / n_users - means[item] * means[others]
            pearson = covariance * scales[item] * scales[others]
            pearson[others == item] = 0
            best = np.lexsort((others, -pearson))[:kept]
            best = best[pearson[best] > 1e-12]  # below that it is a rounded zero
            columns.append(others[best])
            values.append(pearson[best])
    starts = np.cumsum([0, *map(len, columns)])
    arrays = np.concatenate(values), np.concatenate(columns), starts
    return scipy.sparse.csr_array(arrays, shape=(n_items, n_items))
