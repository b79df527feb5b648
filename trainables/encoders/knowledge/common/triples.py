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


class GraphConfig(Settings):
    dim: PositiveInt = 64
    """The width of the embeddings."""
    shuffle_graph: bool = False
    """A control: deal each relation's tails out at random, keeping degrees but not meaning."""


def generator() -> np.random.Generator:
    """Seeded from torch's, which the trainer seeds."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


@dataclass(frozen=True, eq=False)
class Triples:
    """Sorted by head, so entity `e` has those from `starts[e]` to `starts[e + 1]`."""

    heads: Ids
    relations: Ids
    tails: Ids
    n_entities: int
    n_relations: int

    @classmethod
    def of(cls, data: TrainingData, config: GraphConfig) -> "Triples":
        if data.graph is None:
            raise InputError("this model needs a knowledge graph, and the data has none")
        heads, relations, tails = data.graph.triples.T.copy()
        if config.shuffle_graph:
            dealt = np.lexsort((generator().random(len(tails)), relations))
            tails[relations.argsort(kind="stable")] = tails[dealt]
        empty = np.empty(0, np.int64)
        sizes = max(data.graph.n_entities, data.n_items), data.graph.n_relations
        return cls(empty, empty, empty, *sizes).adding(heads, relations, tails)

    def __len__(self) -> int:
        return len(self.heads)

    @cached_property
    def degrees(self) -> Ids:
        return np.bincount(self.heads, minlength=self.n_entities)

    @cached_property
    def starts(self) -> Ids:
        return np.concatenate([[0], self.degrees.cumsum()])

    def _code(self, heads: Ids, relations: Ids, tails: Ids) -> Ids:
        return (heads * self.n_relations + relations) * self.n_entities + tails

    @cached_property
    def _codes(self) -> Ids:
        return self._code(self.heads, self.relations, self.tails)

    def adding(self, heads: Ids, relations: Ids, tails: Ids, new_relations: int = 0) -> "Triples":
        old = (self.heads, self.relations, self.tails)
        shape = self.n_entities, self.n_relations + new_relations, self.n_entities
        columns = [np.append(*pair) for pair in zip(old, (heads, relations, tails), strict=True)]
        codes = np.sort(np.ravel_multi_index(columns, shape))
        heads, relations, tails = np.unravel_index(codes[np.diff(codes, prepend=-1) > 0], shape)
        return Triples(heads, relations, tails, *shape[:2])

    def undirected(self) -> "Triples":
        return self.adding(self.tails, self.relations, self.heads)

    def with_inverses(self) -> "Triples":
        return self.adding(
            self.tails, self.relations + self.n_relations, self.heads, self.n_relations
        )

    def with_loops(self, entities: int) -> "Triples":
        """Each of the first `entities` that heads no triple gets a self-loop, in a new relation."""
        bare = np.flatnonzero(self.degrees[:entities] == 0)
        return self.adding(bare, np.full_like(bare, self.n_relations), bare, new_relations=1)

    def with_false_tails(self, chosen: Ids, rng: np.random.Generator) -> Tensor:
        """Heads, relations, tails, and tails that complete no known triple, where there are any."""
        heads, relations = self.heads[chosen], self.relations[chosen]
        false = rng.integers(self.n_entities, size=len(chosen))
        for _ in range(_REDRAWS):
            codes = self._code(heads, relations, false)
            known = (
                self._codes[np.searchsorted(self._codes, codes).clip(max=len(self) - 1)] == codes
            )
            false[known] = rng.integers(self.n_entities, size=known.sum())
        return torch.from_numpy(np.stack([heads, relations, self.tails[chosen], false]))


def sample_lists(starts: Ids, size: int, rng: np.random.Generator) -> Ids:
    """`size` places from each range of `starts`, with replacement only where it has fewer.

    An empty range gives place 0, which the caller must mask.
    """
    counts = np.diff(starts)[:, None]
    shuffled = np.lexsort((rng.random(starts[-1]), np.repeat(np.arange(len(counts)), counts[:, 0])))
    drawn = rng.integers(counts.clip(min=1), size=(len(counts), size))
    offsets = np.where(counts < size, drawn, np.arange(size))
    return shuffled[np.where(counts > 0, starts[:-1, None] + offsets, 0)]


def xavier(*shape: int) -> nn.Parameter:
    """Each matrix over the last two axes is Xavier-uniform."""
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def linear(width_in: int, width_out: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(width_in, width_out, bias)
    layer.weight = xavier(width_out, width_in)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def per_relation(vectors: Tensor, matrices: Tensor, relations: Tensor) -> Tensor:
    """`vectors[n] @ matrices[relations[n]]`, without gathering a matrix for each row."""
    order = relations.argsort(stable=True)
    counts = relations.bincount(minlength=len(matrices)).tolist()
    parts = zip(vectors.index_select(0, order).split(counts), matrices.unbind(), strict=True)
    products = torch.cat([part @ matrix for part, matrix in parts if len(part)])
    return torch.empty_like(products).index_copy(0, order, products)
