import math
from itertools import pairwise

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders import FittedModel, Graph, VectorModel
from trainables.encoders.collaborative import ngcf
from trainables.encoders.knowledge.common.transr import TransR
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, generator, xavier
from trainables.needs import Needs, Sizes

_EDGES_AT_ONCE = 1 << 16


class _Layer(ngcf.Layer):
    def forward(self, own: Tensor, neighbours: Tensor) -> Tensor:
        return self.mix(own + neighbours, own * neighbours)


class KGAT(FittedModel, VectorModel):
    """Propagation over users and entities, with attention from TransR (Wang et al., 2019).

    Each epoch but the first begins with a pass of TransR, then refreshes the attention.
    """

    class Config(KnowledgeConfig, VectorModel.Config):
        layers: int = Field(3, ge=1, le=8)
        """Propagation steps. Each after the first is half as wide as the one before."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """The share of each layer's output that is dropped."""
        triple_lr: PositiveFloat = 1e-4
        """The learning rate of the TransR phase."""
        triple_batch: PositiveInt = 4096
        """Triples a step in that phase."""
        triple_l2: NonNegativeFloat = 1e-5
        """Its penalty on the projected vectors."""

    ranges = {
        "layers": {"low": 1, "high": 4},
        "triple_lr": {"low": 1e-05, "high": 0.01, "log": True},
        "triple_l2": {"low": 1e-08, "high": 0.0001, "log": True},
        "dropout": {"low": 0.0, "high": 0.5},
    }

    needs_graph = True
    triples: Tensor
    attention: Tensor
    started: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        known, pairs, shift = Triples.of(data, config), data.interactions, data.n_users
        sizes = known.n_entities + shift, known.n_relations
        edges = Triples(known.heads + shift, known.relations, known.tails + shift, *sizes)
        interacts = np.full(len(pairs), known.n_relations)
        self.edges = edges.adding(pairs.users, interacts, pairs.items + shift, 1).with_inverses()
        self.table = xavier(self.edges.n_entities, config.dim)
        self.transr = TransR(self.edges.n_relations, config.dim)
        widths = [config.dim, *(max(1, config.dim >> k) for k in range(config.layers))]
        self.layers = nn.ModuleList(_Layer(*pair, config.dropout) for pair in pairwise(widths))
        self.optimisers = [
            torch.optim.Adam([self.table, *self.transr.parameters()], config.triple_lr)
        ]
        self.graph = _graph_of(self.edges)
        self.register_buffer("started", torch.tensor(False))
        self.register_load_state_dict_post_hook(lambda model, keys: model._restore_graph())

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        values = 2 * (sizes.triples + sizes.pairs) * config.dim
        return super().needs(config, sizes) + Needs(
            memory=24 * values,
            step_seconds=6e-9 * values * config.layers,
            pair_seconds=4e-7 * values / sizes.pairs,  # the pass of TransR in each epoch
        )

    def fit(self, data: TrainingData, device: torch.device) -> None:
        self.register_buffer("triples", self.edges.as_tensor())  # a shuffle depends on the seed
        self.register_buffer("attention", self.graph.weights.clone())

    def _restore_graph(self) -> None:
        if not torch.equal(self.triples.cpu(), self.edges.as_tensor()):
            self.edges = self.edges.with_tensor(self.triples)
            self.graph = _graph_of(self.edges).to(self.table.device)
        self.graph = self.graph.with_weights(self.attention)

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.embed_nodes(users, items, self._encode)

    def _encode(self, nodes: Tensor) -> Tensor:
        return ngcf.side_by_side(self.graph.propagate_through(self.table, self.layers, nodes))

    def start_epoch(self) -> None:
        if self.started:
            self._train_transr()
            self.refresh_attention()
        self.started.fill_(True)

    def triple_loss(self, triples: Tensor) -> Tensor:
        """Return TransR's loss on these triples and false tails, with its regularisation."""
        vectors = self.transr.project(self.table, triples)
        penalty = vectors.square().sum((0, 2)).mean() / 2
        return self.transr.ranking_loss(vectors) + self.config.triple_l2 * penalty

    def _train_transr(self) -> None:
        edges, rng, (optimiser,) = self.edges, generator(), self.optimisers
        size, with_edges = min(self.config.triple_batch, len(edges)), np.flatnonzero(edges.degrees)
        for _ in range(math.ceil(len(edges) / size)):
            heads = rng.choice(with_edges, size)
            chosen = edges.starts[heads] + rng.integers(edges.degrees[heads])
            optimiser.zero_grad()
            self.triple_loss(edges.with_false_tails(chosen, rng).to(self.table.device)).backward()
            optimiser.step()

    @torch.no_grad()
    def refresh_attention(self) -> None:
        """Weight each entity's edges by the softmax of how well TransR explains them."""
        triples, parts = self.triples, []
        for chunk in triples.split(_EDGES_AT_ONCE, dim=1):
            heads, relations, tails = self.transr.project(self.table, chunk)
            parts.append((tails * (heads + relations).tanh()).sum(1))
        logits, heads, empty = torch.cat(parts), triples[0], self.table.new_zeros(len(self.table))
        largest = empty.scatter_reduce(0, heads, logits, "amax", include_self=False)
        weights = (logits - largest[heads]).exp()
        self.attention.copy_(weights / empty.index_add(0, heads, weights)[heads])
        self.graph = self.graph.with_weights(self.attention)


def _graph_of(edges: Triples) -> Graph:
    """Return the graph before any attention: an entity's edges in one relation sum to 1."""
    keys = edges.heads * edges.n_relations + edges.relations
    _, key_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    weights = (1 / counts[key_of]).astype(np.float32)
    return Graph(np.stack([edges.heads, edges.tails]), weights, edges.n_entities)
