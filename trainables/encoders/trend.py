"""An item's trend, as a factor on any model's scores."""

import numpy as np
import torch
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model, Scorer
from trainables.portable import Form
from trainables.portable.trend import ItemFactors, apply_factors
from trainables.settings import TimeSettings

_USUAL_PAIRS = 10
"""Each item is given this many more pairs of the mean weight, so that a rare one has no trend."""


def item_trends(data: TrainingData, recency: float) -> np.ndarray:
    """Return the mean recency weight of each item's pairs: above 1 if it is gaining users."""
    pairs = data.weighted(recency).interactions
    trends = (pairs.item_weights + _USUAL_PAIRS) / (pairs.item_degrees + _USUAL_PAIRS)
    return trends.astype(np.float32)


def with_trend(model: Model, config: TimeSettings, data: TrainingData) -> Model:
    """Return what ranks the items: the model, with the trend if `config` asks for one."""
    return Trended(config, data, model) if config.trend else model


class Trended(Model):
    """A trained model whose scores follow the items' trends."""

    factors: Tensor

    def __init__(self, config: TimeSettings, data: TrainingData, model: Model) -> None:
        super().__init__(config, data)
        self.model = model
        factors = item_trends(data, config.trend_recency) ** config.trend
        self.register_buffer("factors", torch.from_numpy(factors))

    @property
    def uses_gpu(self) -> bool:  # type: ignore[override]
        """Whether a GPU is of use to the model within."""
        return self.model.uses_gpu

    def scorer(self) -> Scorer:
        score = self.model.scorer()
        return lambda users: apply_factors(score(users), self.factors.to(users.device))

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        return apply_factors(self.model.score_rows(users, items), self.factors[items])

    def portable(self, data: TrainingData) -> Form:
        return ItemFactors(self.model.portable(data), self.factors.cpu().numpy())
