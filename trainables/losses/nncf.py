from typing import Any, Literal

import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors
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
        config, users, items, size = self.config, output.users, output.items, len(batch.users)
        if config.variant in _PAIRWISE:
            users, items = F.normalize(users), F.normalize(items)
        own = (users * items).sum(1)
        if config.variant == "logistic":
            return F.softplus(config.scale * (users @ items.T - own[:, None])).mean()
        if config.variant == "hinge":
            shortfalls = (users @ items.T + (config.margin - own[:, None])).relu()
            return shortfalls.mean() - config.margin / size
        if config.variant == "squared":
            positive, weight = (own - 1).square().sum(), config.squared_weight
            # The sum of all squared scores, without the matrix that holds them.
            negative = ((users.T @ users) * (items.T @ items)).sum() - own.square().sum()
        else:
            positive, weight = F.softplus(-own).sum(), config.skip_gram_weight
            negative = F.softplus(users @ items.T).sum() - F.softplus(own).sum()
        return (positive + weight * negative / max(1, size - 1)) / size
