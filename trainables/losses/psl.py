"""The pairwise softmax loss."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from trainables.losses.sampled import Groups, SampledLoss

_ACTIVATIONS = {"relu": lambda gaps: gaps, "tanh": torch.tanh, "atan": torch.atan}
_LEAST = 1e-6


class PSL(SampledLoss):
    """Softmax with its exponential replaced by a tighter bound on DCG (Yang et al., 2024).

    loss = mean of log sum_j s((c(u,j) - c(u,i)) / 2) ^ (1 / tau)
    """

    class Config(SampledLoss.Config):
        tau: float = Field(0.05, ge=1e-3)
        """The temperature, about half of what softmax would take."""
        activation: Literal["relu", "tanh", "atan"] = "relu"
        """s(d) is max(0, 1 + d), 1 + tanh d, or 1 + atan d."""

    ranges = {
        "tau": {"low": 0.02, "high": 1.0, "log": True},
        "activation": {"choices": ["relu", "tanh", "atan"]},
    }

    def of_pairs(self, groups: Groups) -> Tensor:
        gaps = (groups.negative_cosines - groups.positive_cosines[..., None]) / 2
        bounds = (1 + _ACTIVATIONS[self.config.activation](gaps)).clamp(min=_LEAST)
        return (bounds.log() / self.config.tau).logsumexp(2)
