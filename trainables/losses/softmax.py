"""Softmax losses over cosines."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors
from trainables.kernels import shared_negatives
from trainables.kernels.contrastive import info_nce
from trainables.losses.base import Loss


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


class SampledSoftmax(Loss):
    """Softmax over a pair's own item and uniformly drawn ones (Wu et al., 2024)."""

    class Config(Loss.Config):
        tau: float = Field(0.2, ge=1e-3)
        """The temperature."""
        samples: int = Field(512, ge=2, le=4096)
        """Uniform negatives a pair. That many pairs share them."""

        def implied(self) -> dict[str, Any]:
            return {"encoder.ranking": "cosine"}

    ranges = {
        "tau": {"low": 0.05, "high": 2.0, "log": True},
        "samples": {"choices": [128, 512, 2048]},
    }

    in_batch = False

    @property
    def negatives(self) -> int:
        return self.config.samples

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        tau = self.config.tau
        if kernels.compiled(output.users):
            vectors = output.users, output.items, output.negatives
            return shared_negatives.sampled_softmax(*vectors, tau)
        unit = BatchVectors(
            F.normalize(output.users) / tau,
            F.normalize(output.items),
            F.normalize(output.negatives, dim=2),
            output.more_items,
        )
        return F.softplus(unit.negative_scores.logsumexp(1) - unit.positive_scores).mean()
