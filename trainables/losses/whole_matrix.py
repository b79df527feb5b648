"""A loss over the whole user-item matrix."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.losses.base import Loss


class WeightedSquaredError(Loss):
    """ENMF's loss: the squared error over every item, with no sampling (Chen et al., 2020).

    It is a sum, less a constant: the number of the batch's interactions.
    """

    class Config(Loss.Config):
        unseen_weight: float = Field(0.05, gt=0, le=1)
        """The weight of an item that the user lacks; lower for sparser data."""

    ranges = {"unseen_weight": {"low": 0.001, "high": 0.5, "log": True}}

    batch_kind = "users"
    starts: Tensor
    items: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.longest = int(data.interactions.user_degrees.max())
        for name in ("starts", "items"):
            self.register_buffer(
                name, torch.tensor(getattr(data.interactions, name)), persistent=False
            )

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        weight, users, items = self.config.unseen_weight, output.users, output.items
        scores = self._own_scores(
            users, items, self.starts[batch.users], self.starts[batch.users + 1]
        )
        everything = ((users.T @ users) * (items.T @ items)).sum()
        return ((1 - weight) * scores.square() - 2 * scores).sum() + weight * everything

    def _own_scores(self, users: Tensor, items: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        """Score each user's own items. A GPU pads them with zeros, to keep one shape."""
        entries = starts[:, None] + torch.arange(self.longest, device=starts.device)
        own = entries < ends[:, None]
        if not kernels.on_host(users.device):
            return (users @ items.T).gather(1, self.items[entries * own]) * own
        rows = torch.repeat_interleave(ends - starts)
        return (F.embedding(rows, users) * F.embedding(self.items[entries[own]], items)).sum(1)
