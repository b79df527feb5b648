"""The cosine contrastive loss of SimpleX."""

from pydantic import Field, PositiveFloat
from torch import Tensor

from trainables.losses.sampled import Groups, SampledLoss


class CCL(SampledLoss):
    """Pushes away only the negatives whose cosine is above a margin (Mao et al., 2021)."""

    class Config(SampledLoss.Config):
        samples: int = Field(800, ge=2, le=4096)
        """Uniform negatives a pair. That many pairs share them."""
        margin: float = Field(0.9, ge=-1, lt=1)
        """A negative with a lower cosine costs nothing."""
        weight: PositiveFloat = 150
        """The weight of a pair's negatives, all together."""

    ranges = {
        "margin": {"low": 0.0, "high": 0.95},
        "weight": {"low": 1.0, "high": 500.0, "log": True},
    }

    def of_pairs(self, groups: Groups) -> Tensor:
        excess = (groups.negative_cosines - self.config.margin).relu_()
        return 1 - groups.positive_cosines + excess.sum(2) * (self.config.weight / self.negatives)
