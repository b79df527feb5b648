"""Softmax losses over cosines."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors
from trainables.kernels import shared_negatives
from trainables.kernels.contrastive import info_nce
from trainables.losses.base import Loss
from trainables.losses.sampled import Groups, SoftmaxLoss


class MSCL(Loss):
    """In-batch softmax, summed over several positives a user (Tang et al., 2021)."""

    class Config(Loss.Config):
        tau: float = Field(0.2, ge=1e-3)
        """The temperature."""
        alpha: float = Field(0.45, gt=0, lt=1)
        """The weight of the positive; the softmax's denominator has the rest."""
        slots: int = Field(15, ge=1, le=64)
        """M: the positives of each user, each against the other users' in the same slot."""

    ranges = {
        "tau": {"low": 0.05, "high": 2.0, "log": True},
        "alpha": {"low": 0.3, "high": 0.7},
    }

    @property
    def items_per_user(self) -> int:
        return self.config.slots

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        tau, alpha, users = self.config.tau, self.config.alpha, F.normalize(output.users)
        terms = [
            (1 - alpha) * info_nce(users, items, tau, batch.block_size)
            + (1 - 2 * alpha) * (users * items).sum(1).mean() / tau
            for items in map(F.normalize, [output.items, *output.more_items])
        ]
        return torch.stack(terms).sum()

    over_blocks = forward


class SampledSoftmax(SoftmaxLoss):
    """Softmax over a pair's own item and sampled ones (Wu et al., 2024)."""

    class Config(SoftmaxLoss.Config):
        tau: float = Field(0.2, ge=1e-3)
        """The temperature."""
        samples: int = Field(512, ge=2, le=4096)
        """Negatives a pair. That many pairs share them."""
        log_q_form: Literal["standard", "corrected"] = "standard"
        """`corrected` takes the pair's item out of the sum, as in Khrylchenko et al. (2025)."""

        def inert(self) -> set[str]:
            inert = super().inert()
            return inert | {"log_q_form"} if "log_q" in inert or not self.log_q else inert

    def of_pairs(self, groups: Groups) -> Tensor:
        config = self.config
        gaps = self.log_partition(groups) - groups.positive_cosines / config.tau
        if not (config.log_q and config.from_batch):
            return F.softplus(gaps)
        own_chances = self.chances[groups.items]
        if config.log_q_form == "standard":
            return F.softplus(gaps + own_chances.log())
        # Now the log of (the sum over every other item) over (the pair's own term).
        other_chances = (len(self.chances) - own_chances).clamp(min=1e-6)
        gaps = gaps + (other_chances / config.samples).log()
        return gaps.detach().sigmoid() * (gaps + math.log(config.samples))

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        if kernels.compiled(output.users) and not self.config.from_batch:
            vectors = output.users, output.items, output.negatives
            return shared_negatives.sampled_softmax(*vectors, self.config.tau)
        return super().forward(output, batch)
