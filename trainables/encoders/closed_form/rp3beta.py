import numpy as np
import scipy.sparse
import torch
from pydantic import NonNegativeFloat, PositiveInt

from trainables.data import TrainingData
from trainables.encoders.closed_form import neighbours
from trainables.encoders.closed_form.item_item import ItemItemModel
from trainables.kernels.spectrum import degree_power
from trainables.needs import Needs, Sizes


class RP3beta(ItemItemModel):
    """A three-step random walk that discounts popular items (Paudel et al., 2017)."""

    class Config(ItemItemModel.Config):
        nearest: PositiveInt = 342
        """How many other items each item leads to, and is led to from."""
        alpha: NonNegativeFloat = 0.768
        """The power of each step's probability."""
        beta: NonNegativeFloat = 0.418
        """The power of its degree by which a candidate is divided."""

    ranges = {
        "nearest": {"low": 10, "high": 1000, "log": True},
        "alpha": {"low": 0.0, "high": 1.5},
        "beta": {"low": 0.0, "high": 1.0},
    }
    takes_weights = True

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        return neighbours.to_keep_neighbours(sizes, config.nearest)

    def fit(self, data: TrainingData, device: torch.device) -> None:
        config, pairs = self.config, data.interactions
        from_users = scipy.sparse.diags_array(degree_power(pairs.user_weights, -config.alpha))
        discounts = degree_power(pairs.item_weights, -config.beta)

        # The first step's d(item)^-alpha is left out, since scaling each row cancels it.
        def walk(item: int, others: np.ndarray, shared: np.ndarray) -> np.ndarray:
            return shared * discounts[others]

        weights = neighbours.nearest(self.seen, from_users @ self.seen, walk, config.nearest)
        by_candidate = neighbours.with_unit_sums(weights).T.tocsr()
        by_candidate = neighbours.largest(neighbours.rows_of(by_candidate), config.nearest)
        self.keep_weights(scipy.sparse.csr_array(by_candidate.T, dtype=np.float32))
