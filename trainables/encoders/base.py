"""The three kinds of model: one that scores, one that also trains, one that also has vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables.batch import Batch, BatchVectors, PairScores, Scored, Vectors
from trainables.data import TrainingData
from trainables.settings import Settings

Scorer = Callable[[Tensor], Tensor]
"""Users (n,) -> a new tensor of their scores for every item (n, n_items)."""

_PAIRS_AT_ONCE = 1 << 16


class Model(nn.Module, ABC):
    """Prepared on training data by its constructor. It takes no gradient steps."""

    class Config(Settings):
        pass

    revision: ClassVar[int] = 1
    """Raised whenever a change moves a built-in model's numbers, so that its cells retrain."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.n_users, self.n_items = data.n_users, data.n_items

    @abstractmethod
    def scorer(self) -> Scorer:
        """Called once an evaluation, so that work shared by all users is done once."""

    def describe(self) -> dict[str, Any]:
        """What was learned that a figure may show, as JSON."""
        return {}


class TrainableModel(Model):
    """Scores (user, item) pairs. Parameters and buffers are checkpointed."""

    @abstractmethod
    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """(n,), (n,) -> (n,)"""

    def start_epoch(self) -> None:
        """Called before each epoch, after the generators are seeded."""

    def own_loss(self, batch: Batch) -> Tensor | float:
        """A term that the model adds to any loss."""
        return 0.0

    def forward(self, batch: Batch) -> Scored:
        items = torch.cat([batch.items[:, None], batch.per_pair(batch.negatives)], dim=1)
        users = batch.users.repeat_interleave(items.shape[1])
        scores = self.score_pairs(users, items.flatten()).view(items.shape)
        return PairScores(scores[:, 0], scores[:, 1:])

    def scorer(self) -> Scorer:
        def score(users: Tensor) -> Tensor:
            pairs = torch.arange(len(users) * self.n_items, device=users.device)
            chunks = [
                self.score_pairs(users[chunk // self.n_items], chunk % self.n_items)
                for chunk in pairs.split(_PAIRS_AT_ONCE)
            ]
            return torch.cat(chunks).view(len(users), self.n_items)

        return score


class Encoder(TrainableModel):
    """Gives users and items vectors, starting from `table`: the users' rows, then the items'."""

    class Config(TrainableModel.Config):
        dim: PositiveInt = 64
        """The width of the embedding table."""
        init_std: PositiveFloat = 0.1
        """The table starts from a normal distribution with this standard deviation."""
        ranking: Literal["dot", "cosine"] = "dot"
        """How items are ranked for a user. Training does not depend on it."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        rows = torch.randn(data.n_users + data.n_items, config.dim)
        self.table = nn.Parameter(rows * config.init_std)

    @abstractmethod
    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        """The vectors of just these users and items. Ids may repeat."""

    def embed_nodes(
        self, users: Tensor, items: Tensor, vectors_of: Callable[[Tensor], Tensor]
    ) -> Vectors:
        """`embed`, from a function of distinct rows of `table`."""
        nodes, places = torch.cat([users, items + self.n_users]).unique(return_inverse=True)
        return Vectors(*F.embedding(places, vectors_of(nodes)).split([len(users), len(items)]))

    def table_rows(self, users: Tensor, items: Tensor) -> Vectors:
        rows = F.embedding(torch.cat([users, items + self.n_users]), self.table)
        return Vectors(*rows.split([len(users), len(items)]))

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.embed(users, items)
        return (vectors.users * vectors.items).sum(1)

    def forward(self, batch: Batch) -> BatchVectors:
        return batch.look_up(self.embed)

    def scorer(self) -> Scorer:
        device = self.table.device
        users, items = self.embed(
            torch.arange(self.n_users, device=device), torch.arange(self.n_items, device=device)
        )
        if self.config.ranking == "cosine":
            users, items = F.normalize(users), F.normalize(items)
        return lambda chosen: users[chosen] @ items.T
