import numpy as np
import scipy.sparse
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from trainables.data import TrainingData
from trainables.encoders.closed_form.item_item import ItemItemModel
from trainables.errors import Diverged
from trainables.host.memory import available_bytes
from trainables.kernels.spectrum import degree_power
from trainables.needs import Needs, Sizes, to_rank

_BLOCK = 512


class EASE(ItemItemModel):
    """A ridge regression of each item on the others, in closed form (Steck, 2019)."""

    class Config(ItemItemModel.Config):
        ridge: PositiveFloat = 200
        """The L2 penalty on the item-to-item weights."""
        dropout: float = Field(0, ge=0, lt=1)
        """EDLAE's p: each item's penalty grows by its degree times p / (1 - p)."""
        item_power: NonNegativeFloat = 0
        """DAN's alpha: a weight is scaled by this power of its two items' ratio of degrees."""
        user_power: NonNegativeFloat = 0
        """DAN's beta: a user counts for the inverse of this power of their degree."""

        def inert(self) -> set[str]:
            added = ("dropout", "item_power", "user_power")
            return {name for name in added if not getattr(self, name)}

    ranges = {"ridge": {"low": 1.0, "high": 5000.0, "log": True}}
    takes_weights = True

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        return to_rank(sizes) + Needs(
            seconds=3e-11 * sizes.items**3,
            memory=_bytes_to_fit(sizes.items),
            scoring_seconds=5e-10 * sizes.pairs * sizes.items,
        )

    def fit(self, data: TrainingData, device: torch.device) -> None:
        needed, free = _bytes_to_fit(data.n_items), available_bytes()
        if needed > free:
            raise MemoryError(
                f"EASE needs {needed / 1e9:.1f} GB for {data.n_items:,} items, "
                f"and {free / 1e9:.1f} GB is free"
            )
        config, degrees = self.config, data.interactions.item_weights
        user_weights = degree_power(data.interactions.user_weights, -config.user_power)
        ridges = config.ridge + self.squares() * config.dropout / (1 - config.dropout)
        weights = _inverse_in_place(_gram(self.seen, user_weights, ridges))
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        if config.item_power:
            weights *= degree_power(degrees, config.item_power)[:, None]
            weights *= degree_power(degrees, -config.item_power)
        self.keep_weights(weights)


class EDLAE(EASE):
    """EASE with the penalty that dropout on its input implies (Steck, 2020)."""

    class Config(EASE.Config):
        dropout: float = Field(0.6, ge=0, lt=1)
        """p: each item's penalty grows by its degree times p / (1 - p)."""

    ranges = {"dropout": {"low": 0.05, "high": 0.9}}


class DAN(EDLAE):
    """EDLAE with items and users weighted by powers of their degrees (Park et al., 2025)."""

    class Config(EDLAE.Config):
        ridge: PositiveFloat = 20
        """The L2 penalty on the item-to-item weights."""
        dropout: float = Field(0.7, ge=0, lt=1)
        """p: each item's penalty grows by its degree times p / (1 - p)."""
        item_power: NonNegativeFloat = 0.3
        """alpha: a weight is scaled by this power of its two items' ratio of degrees."""
        user_power: NonNegativeFloat = 0.3
        """beta: a user counts for the inverse of this power of their degree."""

    ranges = {"item_power": {"low": 0.0, "high": 0.5}, "user_power": {"low": 0.0, "high": 1.0}}


def _bytes_to_fit(n_items: int) -> int:
    """Return the size of the float32 matrix, and of the blocks that are worked on beside it."""
    return 4 * n_items * (n_items + 4 * _BLOCK)


def _gram(seen: scipy.sparse.csr_array, user_weights: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Return the dense `seen.T @ diag(user_weights) @ seen + diag(ridges)`, built in blocks."""
    by_item, n_items = seen.T.tocsr(), seen.shape[1]
    by_item.data *= user_weights[by_item.indices]
    gram = np.empty((n_items, n_items), np.float32)
    for first in range(0, n_items, _BLOCK):
        (by_item[first : first + _BLOCK] @ seen).toarray(out=gram[first : first + _BLOCK])
    np.fill_diagonal(gram, gram.diagonal() + ridges.astype(np.float32))
    return gram


def _inverse_in_place(gram: np.ndarray) -> np.ndarray:
    """Invert a symmetric positive definite matrix by Cholesky's method, overwriting it."""
    # The transpose is the same matrix, in the order that LAPACK overwrites without a copy.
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
