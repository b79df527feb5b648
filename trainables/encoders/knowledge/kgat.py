import math
from itertools import pairwise

import numpy as np
import scipy.sparse
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import VectorModel
from trainables.encoders.collaborative import ngcf
from trainables.encoders.knowledge.common.transr import TransR
from trainables.encoders.knowledge.common.triples import GraphConfig, Triples, generator, xavier
from trainables.kernels.sparse import SparseMatrix

_EDGES_AT_ONCE = 1 << 16


class _Layer(ngcf.Layer):
    def forward(self, own: Tensor, neighbours: Tensor) -> Tensor:
        return self.mix(own + neighbours, own * neighbours)


class KGAT(VectorModel):
    """Propagation over users and entities, with attention from TransR (Wang et al., 2019).

    Each epoch but the first begins with a pass of TransR, then refreshes the attention.
    """

    class Config(GraphConfig, VectorModel.Config):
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

        keys = self.edges.heads * self.edges.n_relations + self.edges.relations
        _, key_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        self.register_buffer("attention", torch.tensor(1 / counts[key_of]).float())
        self.register_buffer("started", torch.tensor(False))
        self.register_load_state_dict_post_hook(lambda model, keys: model._build_graph())
        self._build_graph()

    def _build_graph(self) -> None:
        entries = self.attention.cpu().numpy(), (self.edges.heads, self.edges.tails)
        matrix = scipy.sparse.coo_array(entries, shape=(len(self.table), len(self.table)))
        self.graph = SparseMatrix(matrix).to(self.table)

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.embed_nodes(
            users,
            items,
            lambda nodes: ngcf.side_by_side(self.graph, self.layers, self.table, nodes),
        )

    def start_epoch(self) -> None:
        if self.started:
            self._train_transr()
            self.refresh_attention()
        self.started.fill_(True)

    def triple_loss(self, triples: Tensor) -> Tensor:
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
        columns = np.stack([self.edges.heads, self.edges.relations, self.edges.tails])
        triples, parts = torch.from_numpy(columns).to(self.table.device), []
        for chunk in triples.split(_EDGES_AT_ONCE, dim=1):
            heads, relations, tails = self.transr.project(self.table, chunk)
            parts.append((tails * (heads + relations).tanh()).sum(1))
        logits, heads, empty = torch.cat(parts), triples[0], self.table.new_zeros(len(self.table))
        largest = empty.scatter_reduce(0, heads, logits, "amax", include_self=False)
        weights = (logits - largest[heads]).exp()
        self.attention.copy_(weights / empty.index_add(0, heads, weights)[heads])
        self._build_graph()
