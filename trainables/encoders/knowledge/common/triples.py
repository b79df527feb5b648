"""The knowledge graph as a model reads it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from trainables.data import Ids, TrainingData
from trainables.errors import InputError
from trainables.settings import Settings

_REDRAWS = 8


class KnowledgeConfig(Settings):
    """The settings of every model that reads the knowledge graph."""

    dim: PositiveInt = 64
    """The width of the embeddings."""
    shuffle_graph: bool = False
    """A control: deal each relation's tails out at random, keeping degrees but not meaning."""


def generator() -> np.random.Generator:
    """Return a new NumPy generator, seeded from torch's, which the trainer seeds."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


@dataclass(frozen=True, eq=False)
class Triples:
    """Distinct triples by head: entity `e` has those from `starts[e]` to `starts[e + 1]`."""

    heads: Ids
    relations: Ids
    tails: Ids
    n_entities: int
    n_relations: int

    @classmethod
    def of(cls, data: TrainingData, config: KnowledgeConfig) -> "Triples":
        """Return the data's triples, shuffled if the settings ask for that control."""
        if data.graph is None:
            raise InputError("this model needs a knowledge graph, and the data has none")
        heads, relations, tails = data.graph.triples.T.copy()
        if config.shuffle_graph:
            dealt = np.lexsort((generator().random(len(tails)), relations))
            tails[relations.argsort(kind="stable")] = tails[dealt]
        empty = np.empty(0, np.int64)
        sizes = max(data.graph.n_entities, data.n_items), data.graph.n_relations
        return cls(empty, empty, empty, *sizes).adding(heads, relations, tails)

    def as_tensor(self) -> Tensor:
        """Return the heads, relations and tails as (3, n), for a buffer."""
        return torch.from_numpy(np.stack([self.heads, self.relations, self.tails]))

    def with_tensor(self, saved: Tensor) -> "Triples":
        """Return the triples that `as_tensor` saved, over the same entities and relations."""
        heads, relations, tails = saved.cpu().numpy()
        return Triples(heads, relations, tails, self.n_entities, self.n_relations)

    def __len__(self) -> int:
        return len(self.heads)

    @cached_property
    def degrees(self) -> Ids:
        """How many triples each entity heads."""
        return np.bincount(self.heads, minlength=self.n_entities)

    @cached_property
    def starts(self) -> Ids:
        """Where each entity's triples begin."""
        return np.concatenate([[0], self.degrees.cumsum()])

    def _code(self, heads: Ids, relations: Ids, tails: Ids) -> Ids:
        return (heads * self.n_relations + relations) * self.n_entities + tails

    @cached_property
    def _codes(self) -> Ids:
        return self._code(self.heads, self.relations, self.tails)

    def adding(self, heads: Ids, relations: Ids, tails: Ids, new_relations: int = 0) -> "Triples":
        """Return these triples and the given ones, which may use `new_relations` more."""
        old = (self.heads, self.relations, self.tails)
        shape = self.n_entities, self.n_relations + new_relations, self.n_entities
        columns = [np.append(*pair) for pair in zip(old, (heads, relations, tails), strict=True)]
        codes = np.sort(np.ravel_multi_index(columns, shape))
        heads, relations, tails = np.unravel_index(codes[np.diff(codes, prepend=-1) > 0], shape)
        return Triples(heads, relations, tails, *shape[:2])

    def undirected(self) -> "Triples":
        """Add each triple's reverse, in the same relation."""
        return self.adding(self.tails, self.relations, self.heads)

    def with_inverses(self) -> "Triples":
        """Add each triple's reverse, in a new relation for each old one."""
        inverses = self.relations + self.n_relations
        return self.adding(self.tails, inverses, self.heads, self.n_relations)

    def with_loops(self, entities: int) -> "Triples":
        """Add a self-loop, in a new relation, to any of the first `entities` with no triple."""
        bare = np.flatnonzero(self.degrees[:entities] == 0)
        return self.adding(bare, np.full_like(bare, self.n_relations), bare, new_relations=1)

    def with_false_tails(self, chosen: Ids, rng: np.random.Generator) -> Tensor:
        """Return the chosen heads, relations and tails, and a false tail for each: (4, n)."""
        heads, relations = self.heads[chosen], self.relations[chosen]
        false = rng.integers(self.n_entities, size=len(chosen))
        for _ in range(_REDRAWS):
            codes = self._code(heads, relations, false)
            places = np.searchsorted(self._codes, codes).clip(max=len(self) - 1)
            known = self._codes[places] == codes
            false[known] = rng.integers(self.n_entities, size=known.sum())
        return torch.from_numpy(np.stack([heads, relations, self.tails[chosen], false]))


def sample_lists(starts: Ids, size: int, rng: np.random.Generator) -> Ids:
    """Draw `size` places from each range of `starts`, with replacement only where it has fewer.

    An empty range gives place 0, which the caller must mask.
    """
    counts = np.diff(starts)[:, None]
    shuffled = np.lexsort((rng.random(starts[-1]), np.repeat(np.arange(len(counts)), counts[:, 0])))
    drawn = rng.integers(counts.clip(min=1), size=(len(counts), size))
    offsets = np.where(counts < size, drawn, np.arange(size))
    return shuffled[np.where(counts > 0, starts[:-1, None] + offsets, 0)]


def xavier(*shape: int) -> nn.Parameter:
    """Return a parameter in which each matrix over the last two axes is Xavier-uniform."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def linear(width_in: int, width_out: int, bias: bool = True) -> nn.Linear:
    """Return a linear layer with Xavier-uniform weights and a zero bias."""
    layer = nn.Linear(width_in, width_out, bias)
    layer.weight = xavier(width_out, width_in)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def per_relation(vectors: Tensor, matrices: Tensor, relations: Tensor) -> Tensor:
    """Return `vectors[n] @ matrices[relations[n]]`, without gathering a matrix for each row."""
    order = relations.argsort(stable=True)
    counts = relations.bincount(minlength=len(matrices)).tolist()
    parts = zip(vectors.index_select(0, order).split(counts), matrices.unbind(), strict=True)
    products = torch.cat([part @ matrix for part, matrix in parts if len(part)])
    return torch.empty_like(products).index_copy(0, order, products)
