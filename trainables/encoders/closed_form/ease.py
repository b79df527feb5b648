import numpy as np
import scipy.sparse
import torch
from pydantic import PositiveFloat
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model, Scorer
from trainables.errors import Diverged
from trainables.host.memory import available_bytes
from trainables.needs import Needs, Sizes, to_rank

_BLOCK = 512


class EASE(Model):
    """A ridge regression of each item on the others, in closed form (Steck, 2019)."""

    class Config(Model.Config):
        ridge: PositiveFloat = 200
        """The L2 penalty on the item-to-item weights."""

    ranges = {"ridge": {"low": 1.0, "high": 5000.0, "log": True}}

    seeded = False
    uses_gpu = False

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        return to_rank(sizes) + Needs(
            seconds=3e-11 * sizes.items**3,
            memory=4 * sizes.items * (sizes.items + 4 * _BLOCK),
            scoring_seconds=5e-10 * sizes.pairs * sizes.items,
        )

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        needed, free = 4 * data.n_items * (data.n_items + 4 * _BLOCK), available_bytes()
        if needed > free:
            raise MemoryError(
                f"EASE needs {needed / 1e9:.1f} GB for {data.n_items:,} items, "
                f"and {free / 1e9:.1f} GB is free"
            )
        self.seen = data.interactions.matrix()
        self.weights = _inverse_in_place(_gram(self.seen, config.ridge))
        self.weights /= -self.weights.diagonal().copy()
        np.fill_diagonal(self.weights, 0)

    def scorer(self) -> Scorer:
        def score(users: Tensor) -> Tensor:
            return torch.from_numpy(self.seen[users.cpu().numpy()] @ self.weights).to(users.device)

        return score


def _gram(seen: scipy.sparse.csr_array, ridge: float) -> np.ndarray:
    by_item, n_items = seen.T.tocsr(), seen.shape[1]
    gram = np.empty((n_items, n_items), np.float32)
    for first in range(0, n_items, _BLOCK):
        (by_item[first : first + _BLOCK] @ seen).toarray(out=gram[first : first + _BLOCK])
    np.fill_diagonal(gram, gram.diagonal() + ridge)
    return gram


def _inverse_in_place(gram: np.ndarray) -> np.ndarray:
    """The transpose is the same matrix, in the order that LAPACK overwrites without a copy."""
    with threadpool_limits(1, "blas"):  # threaded OpenBLAS crashes on tens of thousands of items
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
        if failed:
            raise Diverged("EASE's matrix is too close to singular; raise encoder.ridge")
        inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    for first in range(0, len(inverse), _BLOCK):  # only the lower triangle was computed
        rows, later = slice(first, first + _BLOCK), slice(first + _BLOCK, None)
        inverse[rows, rows] = np.tril(inverse[rows, rows]) + np.tril(inverse[rows, rows], -1).T
        inverse[rows, later] = inverse[later, rows].T
    return inverse
