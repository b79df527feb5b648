import math
from typing import Literal

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.closed_form.graph_filter import GraphFilter, P
from trainables.portable import Form

# On a linear equation, a solver's step is the Taylor series of exp(-hP) up to this order.
_ORDERS = {"euler": 1, "rk4": 4}


class BSPM(GraphFilter):
    """Blurs a history, then sharpens it by dx/dt = -xP (Choi et al., 2023)."""

    class Config(GraphFilter.Config):
        rank: int = Field(384, ge=1, le=4096)
        """How many singular vectors the ideal low-pass filter keeps."""
        time: NonNegativeFloat = 1.2
        """How long the sharpening runs."""
        steps: int = Field(1, ge=1, le=16)
        """The solver's steps over that time."""
        solver: Literal["euler", "rk4"] = "euler"
        """Euler's method, or Runge and Kutta's of the fourth order."""
        averaged: bool = True
        """Score by the mean of the blurred history and the sharpened one."""

        @property
        def blurs(self) -> int:
            return 1 + self.steps * _ORDERS[self.solver]

    ranges = {
        "time": {"low": 0.0, "high": 3.0},
        "solver": {"choices": ["euler", "rk4"]},
        "averaged": {"choices": [True, False]},
    }

    def filtered(self, histories: Tensor) -> Tensor:
        config, blurred = self.config, self.blur(histories)
        state, step = blurred + self.low_pass(histories), config.time / config.steps
        for _ in range(config.steps):
            term = state
            for power in range(1, _ORDERS[config.solver] + 1):
                term = self.blur(term).mul_(-step / power)
                state += term
        return (blurred + state) / 2 if config.averaged else state

    def portable(self, data: TrainingData) -> Form:
        config = self.config
        change, orders = -config.time / config.steps * P, range(1, _ORDERS[config.solver] + 1)
        sharpen = sum((change**n / math.factorial(n) for n in orders), P**0) ** config.steps
        if config.averaged:
            return self.as_polynomials(data, (P + sharpen * P) / 2, sharpen / 2)
        return self.as_polynomials(data, sharpen * P, sharpen)
