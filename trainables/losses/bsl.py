"""The bilateral softmax loss."""

from dataclasses import replace
from typing import Any

from pydantic import Field, PositiveFloat, field_validator
from torch import Tensor

from trainables.batch import Batch, BatchSpec, BatchVectors
from trainables.kernels.contrastive import Terms, contrastive_loss
from trainables.kernels.unit import unit
from trainables.losses.sampled import Groups, SoftmaxLoss


class BSL(SoftmaxLoss):
    """A softmax loss whose denominator has a weight of its own (Wu et al., 2024).

    loss = mean of -c(u,i) / tau + rho * log sum_j exp(c(u,j) / tau)
    """

    class Config(SoftmaxLoss.Config):
        tau: float = Field(0.15, ge=1e-3)
        """The temperature."""
        rho: PositiveFloat = 1.12
        """The weight of the denominator. With 1, it is the plain softmax loss."""
        samples: int = Field(0, ge=0, le=4096)
        """Sampled negatives a pair, or 0 for the batch's other items, unmasked and uncorrected."""

        @field_validator("samples")
        @classmethod
        def _is_not_one(cls, samples: int) -> int:
            if samples == 1:
                raise ValueError("a softmax needs at least 2 negatives")
            return samples

        def implied(self) -> dict[str, Any]:
            return super().implied() if self.samples else {}

    ranges = {"rho": {"low": 0.7, "high": 1.5}, "samples": {"choices": [0, 512]}}

    @property
    def spec(self) -> BatchSpec:
        return replace(super().spec, in_batch=not self.config.samples)

    def of_pairs(self, groups: Groups) -> Tensor:
        config = self.config
        return config.rho * self.log_partition(groups) - groups.positive_cosines / config.tau

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        if self.config.samples:
            return super().forward(output, batch)
        tau, rho, users, items = self.config.tau, self.config.rho, output.users, output.items
        softmax = contrastive_loss(users, items, Terms(tau, 0, 0, 1), batch.block_size)
        return rho * softmax + (rho - 1) * (unit(users) * unit(items)).sum(1).mean() / tau

    over_blocks = forward
