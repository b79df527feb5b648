import functools

import numpy as np
from numpy.polynomial import chebyshev
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.closed_form.graph_filter import GraphFilter, P
from trainables.portable import Form


class ChebyCF(GraphFilter):
    """A plateau-shaped graph filter, by Chebyshev interpolation (Kim et al., 2025)."""

    class Config(GraphFilter.Config):
        rank: int = Field(512, ge=1, le=4096)
        """How many singular vectors the ideal low-pass filter keeps."""
        ideal_weight: NonNegativeFloat = 0.2
        """The weight of the ideal low-pass filter."""
        order: int = Field(8, ge=1, le=64)
        """K: the degree of the polynomial."""
        flatness: PositiveFloat = 1.5
        """phi: how wide the filter's plateau is."""
        degree_power: NonNegativeFloat = 0.4
        """beta: this power of the items' degrees divides a history and multiplies the scores."""

        @property
        def blurs(self) -> int:
            return self.order

    ranges = {
        "flatness": {"low": 1.0, "high": 20.0, "log": True},
        "degree_power": {"low": 0.0, "high": 0.6},
    }

    def filtered(self, histories: Tensor) -> Tensor:
        power = self.config.degree_power
        first, second, *others = _coefficients(self.config.order, self.config.flatness)
        # T[n](M) of the signal, with M = I - 2P and T[n](M) = 2 M T[n-1](M) - T[n-2](M).
        earlier = self.scaled(histories, -power)
        latest = earlier.sub(self.blur(earlier), alpha=2)
        total = (first * earlier).add_(latest, alpha=second)
        for coefficient in others:
            later = self.blur(latest).mul_(-4).add_(latest, alpha=2).sub_(earlier)
            earlier, latest = latest, later
            total.add_(latest, alpha=coefficient)
        return self.scaled(total, power) + self.low_pass(histories, power)

    def portable(self, data: TrainingData) -> Form:
        plateau = chebyshev.Chebyshev(_coefficients(self.config.order, self.config.flatness))
        power = self.config.degree_power
        return self.as_polynomials(data, plateau, P**0, power, power)


@functools.cache
def _coefficients(order: int, flatness: float) -> list[float]:
    """Return the polynomial's coefficients, with the rounding and the points of the released code.

    That code takes the target at the extrema of T[K], and interpolates at the roots of T[K+1].
    """
    extrema = chebyshev.chebpts2(order + 1).round(3)
    target = (0.5 - 0.5 * np.sign(extrema) * np.abs(extrema) ** flatness).round(3)
    return chebyshev.chebfit(chebyshev.chebpts1(order + 1), target, order).tolist()
