"""Alignment and uniformity."""

from pydantic import NonNegativeFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.kernels.blocks import mean_over_blocks
from trainables.kernels.unit import unit
from trainables.losses.base import Loss


class DirectAU(Loss):
    """Pulls pairs together and spreads each side over the sphere (Wang et al., 2022)."""

    class Config(Loss.Config):
        gamma: NonNegativeFloat = 2.0
        """The weight of uniformity."""

    ranges = {"gamma": {"low": 0.1, "high": 10.0, "log": True}}

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        users, items = unit(output.users), unit(output.items)
        alignment = 2 * (1 - (users * items).sum(1).mean())
        of_users = mean_over_blocks(_uniformity, batch.block_size, users)
        of_items = mean_over_blocks(_uniformity, batch.block_size, items)
        return alignment + self.config.gamma * (of_users + of_items) / 2

    over_blocks = forward


def _uniformity(rows: Tensor) -> Tensor:
    """Return the log of the mean of `exp(-4 (1 - cosine))` over distinct rows of a block."""
    size = rows.shape[1]
    if size == 1:
        return rows.sum() * 0
    all_pairs = (4 * rows @ rows.mT).exp_().sum((1, 2))
    with_itself = (4 * rows.square().sum(2)).exp().sum(1)
    return ((all_pairs - with_itself) / (size * (size - 1))).log().mean() - 4
