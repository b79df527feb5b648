from typing import Literal

import numpy as np
import scipy.sparse
import torch
from pydantic import PositiveInt

from trainables.data import Interactions, TrainingData
from trainables.encoders.closed_form.item_item import ItemItemModel
from trainables.encoders.closed_form.neighbours import nearest, to_keep_neighbours, with_unit_sums
from trainables.needs import Needs, Sizes


class ItemKNN(ItemItemModel):
    """Scores an item by its most similar items among the user's (Deshpande and Karypis, 2004)."""

    class Config(ItemItemModel.Config):
        nearest: PositiveInt = 150
        """How many other items each candidate keeps."""
        similarity: Literal["pearson", "cosine"] = "pearson"
        """`cosine` sums similarities; `pearson` moves an item's mean by the user's differences."""
        averaged: bool = True
        """Scale each candidate's correlations to sum to 1, which favours rare items."""

        def inert(self) -> set[str]:
            if self.similarity == "cosine":
                return {"averaged"}
            return {"similarity", "averaged"} if self.averaged else {"similarity"}

    ranges = {
        "nearest": {"low": 10, "high": 1000, "log": True},
        "averaged": {"choices": [True, False]},
    }
    takes_weights = True

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        return to_keep_neighbours(sizes, config.nearest)

    def fit(self, data: TrainingData, device: torch.device) -> None:
        if self.config.similarity == "cosine":
            weights, bias = self._cosines(), None
        else:
            weights, bias = self._correlations(data.interactions)
        self.keep_weights(scipy.sparse.csr_array(weights.T, dtype=np.float32), bias)

    def _cosines(self) -> scipy.sparse.csr_array:
        squares = self.squares()

        def cosine(item: int, others: np.ndarray, counts: np.ndarray) -> np.ndarray:
            return counts / np.sqrt(squares[item] * squares[others])

        return nearest(self.seen, self.seen, cosine, self.config.nearest)

    def _correlations(self, pairs: Interactions) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Return the weights and the bias. Items that share no user correlate negatively."""
        means = pairs.item_weights / pairs.n_users
        variances = means * (self.squares() / pairs.item_weights.clip(min=1e-30) - means)
        scales = np.where(variances > 0, variances, np.inf) ** -0.5

        def pearson(item: int, others: np.ndarray, counts: np.ndarray) -> np.ndarray:
            covariance = counts / pairs.n_users - means[item] * means[others]
            return covariance * scales[item] * scales[others]

        weights = nearest(self.seen, self.seen, pearson, self.config.nearest)
        if self.config.averaged:
            weights = with_unit_sums(weights)
        return weights, (means - weights @ means).astype(np.float32)
