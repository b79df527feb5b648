"""The base classes of models: scores, gradient steps, vectors, and an embedding table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables import kernels
from trainables.batch import Batch, BatchVectors, PairScores, Scored, Vectors
from trainables.data import TrainingData
from trainables.kernels.rows import take
from trainables.needs import Needs, Sizes, to_rank, to_train_table
from trainables.portable import DotProducts, Form
from trainables.settings import Settings

Scorer = Callable[[Tensor], Tensor]
"""Users (n,) -> a new tensor of their scores for every item (n, n_items)."""

_PAIRS_AT_ONCE = 4096
_USERS_AT_ONCE = 128
_USUAL_WIDTH = 64


def joined(parts: Iterable[Tensor], length: int) -> Tensor:
    """Concatenate `parts`, which have `length` rows in all.

    It copies into one preallocated tensor, because holding many small chunks fragments the heap.
    """
    whole, first = torch.empty(0), 0
    for part in parts:
        if not first:
            whole = part.new_empty(length, *part.shape[1:])
        whole[first : first + len(part)] = part
        first += len(part)
    return whole


def _width(config: Any) -> int:
    """Guess the width of the embeddings, for a model that does not estimate its own needs."""
    width = getattr(config, "dim", None)
    return width if isinstance(width, int) else _USUAL_WIDTH


def _defined_at(cls: type, name: str) -> int:
    """Return how far up the bases of `cls` the attribute is defined: 0 for the class itself."""
    return next(n for n, base in enumerate(cls.__mro__) if name in vars(base))


class Model(nn.Module, ABC):
    """Anything that scores every item for a user."""

    class Config(Settings):
        pass

    revision: ClassVar[int] = 1
    """Raised whenever a change moves a built-in model's numbers, so that its cells retrain."""
    ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Where to search its settings, as in `{"margin": {"low": 0.1, "high": 2, "log": True}}`."""
    needs_graph: ClassVar[bool] = False
    """Whether it reads the knowledge graph."""
    seeded: ClassVar[bool] = True
    """Whether it has any randomness. If not, the repeats on one split share a cell."""
    uses_gpu: ClassVar[bool] = True
    """Whether a GPU is of use to it. If not, it stays on the CPU."""
    takes_weights: ClassVar[bool] = False
    """Whether a fit of its own honours `interactions.weights`, so that `time.recency` suits it."""
    dip_epochs: ClassVar[int] = 0
    """Its score may sag below an early peak until this epoch, so nothing stops it before then."""
    portable_mirrors: ClassVar[tuple[str, ...]] = ("scorer",)
    """The methods whose scores `portable` reproduces. Overriding one of them outdates it."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__()
        self.config = config
        self.n_users, self.n_items = data.n_users, data.n_items

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        """Estimate the model's time and memory on data of these sizes."""
        return to_rank(sizes, _width(config))

    @abstractmethod
    def scorer(self) -> Scorer:
        """Return a function from users to their scores for every item.

        It is called once an evaluation, so that work shared by all users is done once.
        """

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the scores of any number of (user, item) pairs, for evaluation."""
        score, scores = self.scorer(), torch.empty(len(users), device=users.device)
        order = users.argsort()
        for rows in order.split(_USERS_AT_ONCE):
            distinct, places = users[rows].unique(return_inverse=True)
            scores[rows] = score(distinct)[places, items[rows]].to(scores.dtype)
        return scores

    def portable(self, data: TrainingData) -> Form:
        """Return the trained model as arrays that give `scorer`'s scores without torch.

        `data` is what it trained on. It is called in evaluation mode, with no gradients.
        """
        raise NotImplementedError

    @classmethod
    def why_not_portable(cls, config: Any) -> str | None:
        """Say why `portable` cannot be used, or return None if it can. Nothing need be trained."""
        if cls.portable is Model.portable:
            return "only its own code can compute its scores, since it defines no `portable`"
        for name in cls.portable_mirrors:
            if _defined_at(cls, name) < _defined_at(cls, "portable"):
                return f"it defines its own `{name}`, and no `portable` that gives the same scores"
        return None

    def item_vectors(self) -> Tensor | None:
        """Return one vector an item for figures, if the model has such a thing."""
        return None

    def describe(self) -> dict[str, Any]:
        """Return what was learned that a figure may show, as JSON values."""
        return {}


class TrainableModel(Model):
    """Trained by gradient steps on a loss. Parameters, buffers and `optimisers` are saved."""

    penalties: ClassVar[tuple[str, ...]] = ("decay",)
    """The values of `train.penalty` that it can take."""
    optimisers: Sequence[torch.optim.Optimizer] = ()
    """Its own, for a phase of training that it runs in `start_epoch`."""

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        width = _width(config)
        items = max(sizes.items, sizes.entities) if cls.needs_graph else sizes.items
        return to_rank(sizes, width) + to_train_table(sizes.users + items, width)

    @abstractmethod
    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the score of each (user, item) pair: (n,), (n,) -> (n,)."""

    def start_epoch(self) -> None:
        """Prepare for an epoch. The random generators have just been seeded."""

    def own_loss(self, batch: Batch) -> Tensor | float:
        """Return a term to add to any loss. It is called after `forward` on the same batch.

        A term that needs what the forward pass computed belongs in the `terms` of its output.
        """
        return 0.0

    def forward(self, batch: Batch) -> Scored:
        """Return what the loss needs to know of a training batch."""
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


class DotProductModel(Model):
    """Scores a pair by the dot product of two vectors, however they were learned."""

    class Config(Model.Config):
        ranking: Literal["dot", "cosine"] = "dot"
        """How items are ranked for a user. Training does not depend on it."""

    @abstractmethod
    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        """Return the vectors of just these users and items. Ids may repeat."""

    def all_vectors(self) -> Vectors:
        """Return every user's and every item's vector, as ranking multiplies them."""
        device = next(chain(self.parameters(), self.buffers()), torch.empty(0)).device
        users = torch.arange(self.n_users, device=device)
        items = torch.arange(self.n_items, device=device)
        vectors = self.embed(users, items)
        return Vectors(*map(F.normalize, vectors)) if self.config.ranking == "cosine" else vectors

    def scorer(self) -> Scorer:
        users, items = self.all_vectors()
        return lambda chosen: users[chosen] @ items.T

    def score_rows(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.all_vectors()
        chunks = zip(users.split(_PAIRS_AT_ONCE), items.split(_PAIRS_AT_ONCE), strict=True)
        return joined(((vectors.users[u] * vectors.items[i]).sum(1) for u, i in chunks), len(users))

    def portable(self, data: TrainingData) -> Form:
        users, items = (rows.detach().float().cpu().numpy() for rows in self.all_vectors())
        return DotProducts.of(users, items, data.interactions.matrix())

    def item_vectors(self) -> Tensor:
        return self.all_vectors().items


class VectorModel(DotProductModel, TrainableModel):
    """Learns its vectors by gradient steps, so every loss can train it."""

    penalties: ClassVar[tuple[str, ...]] = ("decay", "output")

    def embed_nodes(
        self, users: Tensor, items: Tensor, vectors_of: Callable[[Tensor], Tensor]
    ) -> Vectors:
        """Do `embed` by a function of distinct nodes, in which item i is node `n_users + i`."""
        nodes, places = kernels.distinct(
            torch.cat([users, items + self.n_users]), self.n_users + self.n_items
        )
        return Vectors(*take(vectors_of(nodes), places, [len(users), len(items)]))

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.embed(users, items)
        return (vectors.users * vectors.items).sum(1)

    def forward(self, batch: Batch) -> BatchVectors:
        return batch.look_up(self.embed)


class Encoder(VectorModel):
    """Computes its vectors from one embedding `table`: the users' rows, then the items'."""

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
        """Return these users' and items' rows of the table, with a sparse gradient if asked."""
        rows = F.embedding(torch.cat([users, items + self.n_users]), self.table, sparse=sparse)
        return Vectors(*rows.split([len(users), len(items)]))
