import torch
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model, Scorer
from trainables.needs import Needs, Sizes, to_rank


class Popularity(Model):
    """Ranks items by their number of training users: the floor for every other method."""

    uses_gpu = False
    seeded = False
    counts: Tensor

    def __init__(self, config: Model.Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("counts", torch.tensor(data.interactions.item_degrees).float())

    @classmethod
    def needs(cls, config: Model.Config, sizes: Sizes) -> Needs:
        return to_rank(sizes)

    def scorer(self) -> Scorer:
        return lambda users: self.counts.to(users.device).repeat(len(users), 1)
