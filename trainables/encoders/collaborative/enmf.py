import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import Encoder


class ENMF(Encoder):
    """Matrix factorisation with a learned weight on each dimension (Chen et al., 2020)."""

    class Config(Encoder.Config):
        dropout: float = Field(0.3, ge=0, lt=1)
        """The share of a user's vector that is dropped."""
        init_std: PositiveFloat = 0.01
        """The table starts from a normal distribution, cut off at twice this deviation."""

    ranges = {"dropout": {"low": 0.0, "high": 0.5}}

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        std = config.init_std
        nn.init.trunc_normal_(self.table, std=std, a=-2 * std, b=2 * std)
        self.scale = nn.Parameter(torch.full((config.dim,), 0.01))

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        rows = self.table_rows(users, items)
        dropped = F.dropout(rows.users, self.config.dropout, self.training)
        return Vectors(dropped * self.scale, rows.items)
