import torch
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model, Scorer


class Popularity(Model):
    """Ranks items by their number of training users: the floor for every other method."""

    counts: Tensor

    def __init__(self, config: Model.Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("counts", torch.tensor(data.interactions.item_degrees).float())

    def scorer(self) -> Scorer:
        return lambda users: self.counts.repeat(len(users), 1)
