import torch
from pydantic import Field
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model, Scorer
from trainables.needs import Needs, Sizes, to_rank
from trainables.portable import Form, ItemScores


class Popularity(Model):
    """Ranks items by their number of training users: the floor for every other method."""

    uses_gpu = False
    seeded = False
    takes_weights = True
    counts: Tensor

    def __init__(self, config: Model.Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("counts", torch.tensor(data.interactions.item_weights).float())

    @classmethod
    def needs(cls, config: Model.Config, sizes: Sizes) -> Needs:
        return to_rank(sizes)

    def scorer(self) -> Scorer:
        return lambda users: self.counts.to(users.device).repeat(len(users), 1)

    def portable(self, data: TrainingData) -> Form:
        return ItemScores(self.counts.cpu().numpy())


class RecentPopularity(Popularity):
    """Ranks items by their recent training users: the floor for a method that uses time."""

    class Config(Popularity.Config):
        recency: float = Field(30, gt=0, le=1000)
        """A pair counts for exp(-recency * age), where age runs from 1 down to 0 for the latest."""

        @property
        def uses_order(self) -> bool:
            return True

    ranges = {"recency": {"low": 1.0, "high": 300.0, "log": True}}
    takes_weights = False

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data.weighted(config.recency))
