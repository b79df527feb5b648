"""The four losses of neural collaborative filtering with shared in-batch negatives."""

from typing import Any, Literal

import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.kernels.blocks import mean_over_blocks
from trainables.losses.base import Loss

_CONSTANTS = {
    "skip-gram": "skip_gram_weight",
    "squared": "squared_weight",
    "logistic": "scale",
    "hinge": "margin",
}
_PAIRWISE = ("logistic", "hinge")


class NNCF(Loss):
    """Negative sharing: the batch's other items are the negatives (Chen et al., KDD 2017)."""

    class Config(Loss.Config):
        variant: Literal["skip-gram", "squared", "logistic", "hinge"] = "skip-gram"
        """`logistic` and `hinge` train, and by default rank, with vectors of unit length."""
        skip_gram_weight: PositiveFloat = 128
        """The weight of a pair's negatives, all together, under `skip-gram`."""
        squared_weight: PositiveFloat = 8
        """The same under `squared`."""
        scale: PositiveFloat = 10
        """What `logistic` multiplies a difference of scores by."""
        margin: NonNegativeFloat = 0.1
        """The lead that `hinge` asks of a positive."""

        def inert(self) -> set[str]:
            return set(_CONSTANTS.values()) - {_CONSTANTS[self.variant]}

        def implied(self) -> dict[str, Any]:
            return {"encoder.ranking": "cosine"} if self.variant in _PAIRWISE else {}

    ranges = {"variant": {"choices": ["skip-gram", "squared", "logistic", "hinge"]}}

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        loss = self._pairwise if self.config.variant in _PAIRWISE else self._pointwise
        return mean_over_blocks(loss, batch.block_size, output.users, output.items)

    over_blocks = forward

    def _pairwise(self, users: Tensor, items: Tensor) -> Tensor:
        config, size = self.config, users.shape[1]
        users, items = F.normalize(users, dim=2), F.normalize(items, dim=2)
        own = (users * items).sum(2, keepdim=True)
        if config.variant == "logistic":
            return F.softplus(config.scale * (users @ items.mT - own)).mean()
        shortfalls = (users @ items.mT + (config.margin - own)).relu()
        return shortfalls.mean() - config.margin / size

    def _pointwise(self, users: Tensor, items: Tensor) -> Tensor:
        config, size = self.config, users.shape[1]
        own = (users * items).sum(2)
        if config.variant == "squared":
            positive, weight = (own - 1).square().sum(), config.squared_weight
            # The sum of all squared scores, without the matrix that holds them.
            negative = ((users.mT @ users) * (items.mT @ items)).sum() - own.square().sum()
        else:
            positive, weight = F.softplus(-own).sum(), config.skip_gram_weight
            negative = F.softplus(users @ items.mT).sum() - F.softplus(own).sum()
        return (positive + weight * negative / max(1, size - 1)) / own.numel()
