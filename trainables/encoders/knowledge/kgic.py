from itertools import chain
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from trainables import kernels
from trainables.batch import Batch, Vectors
from trainables.data import TrainingData
from trainables.encoders.base import VectorModel
from trainables.encoders.knowledge.common.triple_sets import Keys, Seeds, TripleSets, grow
from trainables.encoders.knowledge.common.triples import GraphConfig, Triples


class KGIC(VectorModel):
    """Local and non-local graphs, contrasted within and with each other (Zou et al., 2022)."""

    class Config(GraphConfig, VectorModel.Config):
        depth: int = Field(2, ge=1, le=8)
        """L: the layers in a vector. One more is grown, as the intra-graph negative."""
        local_size: int = Field(40, ge=1, le=1024)
        """Triples in each layer of a local graph."""
        non_local_size: int = Field(128, ge=0, le=1024)
        """Triples in each layer of a non-local graph; 0 leaves those graphs out."""
        lambda1: NonNegativeFloat = 1e-6
        """The weight of the contrastive terms, which are sums over the batch."""
        alpha: NonNegativeFloat = 1.0
        """The weight of the intra-graph term against the inter-graph one."""
        tau: float = Field(0.2, ge=1e-3)
        """The temperature of both terms."""
        inter: Literal["own", "batch", "off"] = "own"
        """The inter-graph negatives: the node's own other layers, or all the batch's too."""
        item_start: Literal["own", "heads"] = "own"
        """An item's non-local layer 0: its own embedding, or the mean head as for users."""

        def inert(self) -> set[str]:
            unused = set() if self.non_local_size else {"inter", "item_start"}
            return unused if self.lambda1 else unused | {"alpha", "tau", "inter"}

    ranges = {
        "depth": {"low": 1, "high": 3},
        "alpha": {"low": 0.1, "high": 2.0},
        "tau": {"low": 0.05, "high": 1.0, "log": True},
        "lambda1": {"low": 1e-08, "high": 0.0001, "log": True},
        "local_size": {"choices": [20, 40, 80]},
        "non_local_size": {"choices": [64, 128, 256]},
    }

    needs_graph = True

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        triples = Triples.of(data, config).undirected().with_loops(data.n_items)
        seeds = Seeds(data.interactions)
        graphs = [
            (chain(seeds.own_items(), seeds.item_itself()), config.local_size),
            (
                chain(seeds.items_of_similar_users(), seeds.items_of_its_users()),
                config.non_local_size,
            ),
        ]
        grown = [grow(triples, rows, config.depth + 1, size) for rows, size in graphs if size]
        self.keys = Keys(triples, *grown)
        self.graphs = nn.ModuleList(TripleSets(chosen, self.keys) for chosen in grown)

        def uniform(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / config.dim**0.5)

        self.entities = uniform(triples.n_entities, config.dim)
        self.relations = uniform(triples.n_relations, config.dim)
        self.hidden, self.output = uniform(config.dim, 2 * config.dim), uniform(config.dim)

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        users, user_places = kernels.distinct(users, self.n_users)
        items, item_places = kernels.distinct(items, self.n_items)
        layers, places = (
            self._layers(users, items),
            torch.cat([user_places, item_places + len(users)]),
        )
        self._latest = (layers, places, len(users)) if self.training else None
        vectors = F.embedding(places, layers[:, :, :-1].flatten(1))
        return Vectors(*vectors.split([len(user_places), len(item_places)]))

    def _layers(self, users: Tensor, items: Tensor) -> Tensor:
        """(users and then items, graphs, depth + 2, d)"""
        hidden = self.keys.first_layer(self.hidden, self.entities, self.relations).sigmoid_()
        logits = (hidden @ self.output).sigmoid()
        nodes = torch.cat([users, items + self.n_users])
        own = F.embedding(items, self.entities)[:, None]
        graphs = []
        for non_local, sets in enumerate(self.graphs):
            assert isinstance(sets, TripleSets)
            if non_local and self.config.item_start == "heads":
                start = sets.mean_head(nodes, self.entities)
            else:
                start = torch.cat([sets.mean_head(users, self.entities), own])
            graphs.append(torch.cat([start, sets.attend(nodes, self.entities, logits)], dim=1))
        return torch.stack(graphs, dim=1)

    def own_loss(self, batch: Batch) -> Tensor | float:
        config, latest, self._latest = self.config, self._latest, None
        if latest is None or not config.lambda1:
            return 0.0
        layers, places, users = latest
        counts = layers.new_zeros(len(layers)).index_add_(0, places, layers.new_ones(len(places)))
        unit = F.normalize(layers, dim=3)
        similar = (unit[:, :, :1] * unit[:, :, 1:]).sum(3) / config.tau
        terms = config.alpha * (similar.logsumexp(2) - similar[:, :, :-1].logsumexp(2)).sum(1)
        if config.non_local_size and config.inter != "off":
            sides = [slice(users), slice(users, None)]
            terms = terms + torch.cat([self._inter(unit[side], counts[side]) for side in sides])
        return config.lambda1 * counts @ terms

    def _inter(self, unit: Tensor, counts: Tensor) -> Tensor:
        local, non_local = unit[:, 0, :-1] / self.config.tau, unit[:, 1, :-1]
        if self.config.inter == "own":
            against = local @ non_local.mT
        else:
            repeats = counts.log().repeat_interleave(local.shape[1])
            against = local @ non_local.flatten(0, 1).T + repeats
        return (against.logsumexp(2) - (local * non_local).sum(2)).sum(1)
