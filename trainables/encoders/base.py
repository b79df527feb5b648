"""The kinds of model. Each adds to the one before: scores, training, vectors, a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables import kernels
from trainables.batch import Batch, BatchVectors, PairScores, Scored, Vectors
from trainables.data import TrainingData
from trainables.settings import Settings

Scorer = Callable[[Tensor], Tensor]
"""Users (n,) -> a new tensor of their scores for every item (n, n_items)."""

_PAIRS_AT_ONCE = 4096
_USERS_AT_ONCE = 128


def joined(parts: Iterable[Tensor], length: int) -> Tensor:
    """`torch.cat` that keeps no part. Kept ones would split the buffers freed between them,
    which are then too small to use again, and the heap would grow with every part."""
    whole, first = torch.empty(0), 0
    for part in parts:
        if not first:
            whole = part.new_empty(length, *part.shape[1:])
        whole[first : first + len(part)] = part
        first += len(part)
    return whole


class Model(nn.Module, ABC):
    """Prepared on training data by its constructor. It takes no gradient steps."""

    class Config(Settings):
        pass

    revision: ClassVar[int] = 1
    """Raised whenever a change moves a built-in model's numbers, so that its cells retrain."""
    ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Where to search its settings, as in `{"margin": {"low": 0.1, "high": 2, "log": True}}`."""
    needs_graph: ClassVar[bool] = False
    seeded: ClassVar[bool] = True
    """If not, the repeats on one split share a cell. Worth saying where preparing is slow."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.n_users, self.n_items = data.n_users, data.n_items

    @abstractmethod
    def scorer(self) -> Scorer:
        """Called once an evaluation, so that work shared by all users is done once."""

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        """The scores of any number of pairs, for evaluation."""
        score, scores = self.scorer(), torch.empty(len(users), device=users.device)
        order = users.argsort()
        for rows in order.split(_USERS_AT_ONCE):
            distinct, places = users[rows].unique(return_inverse=True)
            scores[rows] = score(distinct)[places, items[rows]].to(scores.dtype)
        return scores

    def item_vectors(self) -> Tensor | None:
        """One vector an item, if the model has such a thing, for figures."""
        return None

    def describe(self) -> dict[str, Any]:
        """What was learned that a figure may show, as JSON."""
        return {}


class TrainableModel(Model):
    """Scores (user, item) pairs. Parameters, buffers and `optimisers` are checkpointed."""

    penalties: ClassVar[tuple[str, ...]] = ("decay",)
    """The values of `train.penalty` that it can take."""
    optimisers: Sequence[torch.optim.Optimizer] = ()
    """Its own, for a phase of training that it runs in `start_epoch`."""

    @abstractmethod
    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """(n,), (n,) -> (n,)"""

    def start_epoch(self) -> None:
        """Called before each epoch, after the generators are seeded."""

    def own_loss(self, batch: Batch) -> Tensor | float:
        """A term that the model adds to any loss. Called after `forward` on the same batch."""
        return 0.0

    def forward(self, batch: Batch) -> Scored:
        users, items, _ = batch.rows()
        scores = self.score_pairs(users, items).view(len(batch.users), -1)
        return PairScores(scores[:, 0], scores[:, 1:])

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        chunks = zip(users.split(_PAIRS_AT_ONCE), items.split(_PAIRS_AT_ONCE), strict=True)
        return joined((self.score_pairs(*chunk) for chunk in chunks), len(users))

    def scorer(self) -> Scorer:
        def score(users: Tensor) -> Tensor:
            items = torch.arange(self.n_items, device=users.device).repeat(len(users))
            scores = TrainableModel.score_rows(self, users.repeat_interleave(self.n_items), items)
            return scores.view(len(users), self.n_items)

        return score


class VectorModel(TrainableModel):
    """Scores a pair by the dot product of two vectors, so every loss can train it."""

    class Config(TrainableModel.Config):
        ranking: Literal["dot", "cosine"] = "dot"
        """How items are ranked for a user. Training does not depend on it."""

    penalties: ClassVar[tuple[str, ...]] = ("decay", "output")

    @abstractmethod
    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        """The vectors of just these users and items. Ids may repeat."""

    def embed_nodes(
        self, users: Tensor, items: Tensor, vectors_of: Callable[[Tensor], Tensor]
    ) -> Vectors:
        """`embed`, from a function of distinct nodes: users, then items after `n_users`."""
        nodes, places = kernels.distinct(
            torch.cat([users, items + self.n_users]), self.n_users + self.n_items
        )
        return Vectors(*F.embedding(places, vectors_of(nodes)).split([len(users), len(items)]))

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.embed(users, items)
        return (vectors.users * vectors.items).sum(1)

    def forward(self, batch: Batch) -> BatchVectors:
        return batch.look_up(self.embed)

    def all_vectors(self) -> Vectors:
        device = next(self.parameters()).device
        vectors = self.embed(
            *(torch.arange(n, device=device) for n in (self.n_users, self.n_items))
        )
        return Vectors(*map(F.normalize, vectors)) if self.config.ranking == "cosine" else vectors

    def scorer(self) -> Scorer:
        users, items = self.all_vectors()
        return lambda chosen: users[chosen] @ items.T

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.all_vectors()
        chunks = zip(users.split(_PAIRS_AT_ONCE), items.split(_PAIRS_AT_ONCE), strict=True)
        return joined(((vectors.users[u] * vectors.items[i]).sum(1) for u, i in chunks), len(users))

    def item_vectors(self) -> Tensor:
        return self.all_vectors().items


class Encoder(VectorModel):
    """Starts from `table`: the users' rows, then the items'."""

    class Config(VectorModel.Config):
        dim: PositiveInt = 64
        """The width of the embedding table."""
        init_std: PositiveFloat = 0.1
        """The table starts from a normal distribution with this standard deviation."""

    penalties = ("decay", "batch", "output")

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        rows = torch.randn(data.n_users + data.n_items, config.dim)
        self.table = nn.Parameter(rows * config.init_std)

    def table_rows(self, users: Tensor, items: Tensor, sparse: bool = False) -> Vectors:
        rows = F.embedding(torch.cat([users, items + self.n_users]), self.table, sparse=sparse)
        return Vectors(*rows.split([len(users), len(items)]))
