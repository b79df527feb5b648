"""The base of the models that filter a user's history over the graph of items."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Scorer, joined
from trainables.encoders.fitted import FittedModel
from trainables.kernels.spectrum import NormalisedMatrix, degree_power, normalised
from trainables.needs import Needs, Sizes, to_rank
from trainables.portable import Form
from trainables.portable.graph_filter import PolynomialFilter

_USERS_AT_ONCE, _USERS_AT_ONCE_ON_A_GPU = 64, 1024

P = Chebyshev([0.5, -0.5])
"""The items' matrix as a Chebyshev series in `I - 2P`, from which others follow by arithmetic."""


class GraphFilter(FittedModel):
    """Scores by a polynomial of `P = Rn' Rn` and a projection on its leading eigenvectors, V.

    A signal is a column with one entry an item. No items x items matrix is ever formed.
    """

    class Config(FittedModel.Config):
        rank: int = Field(256, ge=1, le=4096)
        """How many singular vectors the ideal low-pass filter keeps."""
        ideal_weight: NonNegativeFloat = 0.3
        """The weight of the ideal low-pass filter."""

        @property
        def vectors(self) -> int:
            """How many singular vectors must be found."""
            return self.rank if self.ideal_weight else 0

        @property
        def blurs(self) -> int:
            """How many products with P a user's scores take."""
            return 1

        def inert(self) -> set[str]:
            return set() if self.ideal_weight else {"rank"}

    ranges = {
        "rank": {"low": 8, "high": 1024, "log": True},
        "ideal_weight": {"low": 0.0, "high": 1.0},
    }
    seeded = False
    takes_weights = True
    portable_mirrors = ("scorer", "filtered", "blur", "scaled", "low_pass")
    vectors: Tensor

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seen, self.degrees = data.interactions.matrix(), data.interactions.item_weights
        self.matrix = NormalisedMatrix(data.interactions)

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        rank = min(config.vectors, sizes.items)
        return to_rank(sizes, rank) + Needs(
            seconds=2e-9 * sizes.items * rank**2 + 2e-8 * sizes.pairs * rank,
            memory=24 * sizes.items * rank,
            scoring_seconds=4e-10 * sizes.users * sizes.pairs * config.blurs,
        )

    def fit(self, data: TrainingData, device: torch.device) -> None:
        rank = self.config.vectors
        found = self.matrix.leading_vectors(rank) if rank else torch.empty(self.n_items, 0)
        self.register_buffer("vectors", found.contiguous())

    @abstractmethod
    def filtered(self, histories: Tensor) -> Tensor:
        """Return the scores of users, from their histories. Both have a column for each user."""

    def blur(self, signals: Tensor) -> Tensor:
        """Return `P @ signals`."""
        return self.matrix.blur(signals)

    def scaled(self, signals: Tensor, exponent: float) -> Tensor:
        """Return `Di^exponent @ signals`."""
        powers = torch.from_numpy(degree_power(self.degrees, exponent))
        return signals * powers.to(signals)[:, None]

    def low_pass(self, histories: Tensor, exponent: float = 0.5) -> Tensor:
        """Return `ideal_weight * Di^exponent V V' Di^-exponent @ histories`."""
        items = histories.sum(1).nonzero()[:, 0]  # most rows are zero
        coordinates = self.vectors[items].T @ self.scaled(histories, -exponent)[items]
        return self.scaled(self.vectors @ (self.config.ideal_weight * coordinates), exponent)

    def as_polynomials(
        self,
        data: TrainingData,
        of_history: Chebyshev,
        of_low_pass: Chebyshev,
        exponent: float = 0,
        low_pass_exponent: float = 0.5,
    ) -> Form:
        """Return the form that applies one polynomial of `P` to a history, and one to `low_pass`.

        Both act between `Di^-exponent` and `Di^exponent`.
        """
        series = np.zeros((max(len(of_history), len(of_low_pass)), 2))
        series[: len(of_history), 0] = of_history.coef
        series[: len(of_low_pass), 1] = self.config.ideal_weight * of_low_pass.coef
        return PolynomialFilter(
            self.seen,
            normalised(data.interactions),
            self.vectors.cpu().numpy(),
            series,
            degree_power(self.degrees, exponent),
            degree_power(self.degrees, low_pass_exponent - exponent),
        )

    def scorer(self) -> Scorer:
        at_once = _USERS_AT_ONCE if self.vectors.is_cpu else _USERS_AT_ONCE_ON_A_GPU

        def score(users: Tensor) -> Tensor:
            parts = (self.filtered(self._histories(some)).T for some in users.split(at_once))
            return joined(parts, len(users))

        return score

    def _histories(self, users: Tensor) -> Tensor:
        pairs = self.seen[users.cpu().numpy()].tocoo()
        columns, items = (torch.tensor(ids, device=users.device) for ids in pairs.coords)
        histories = self.vectors.new_zeros(self.n_items, len(users))
        histories[items, columns] = torch.from_numpy(pairs.data).to(histories)
        return histories
