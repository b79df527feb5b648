from collections.abc import Iterable
from itertools import chain
from typing import Literal, cast

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from trainables import kernels
from trainables.batch import Batch, BatchVectors, Vectors
from trainables.data import Ids, TrainingData
from trainables.encoders import BatchNodes, VectorModel
from trainables.encoders.knowledge.common.triple_sets import (
    Seeds,
    TripleSetModel,
    TripleSets,
    to_attend,
)
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples
from trainables.needs import Needs, Sizes


class KGIC(TripleSetModel, VectorModel):
    """Local and non-local graphs, contrasted within and with each other (Zou et al., 2022)."""

    class Config(KnowledgeConfig, VectorModel.Config):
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

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        sizes = [size for size in (config.local_size, config.non_local_size) if size]
        self.graphs = nn.ModuleList(TripleSets(config.depth + 1, size) for size in sizes)

        def uniform(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / config.dim**0.5)

        self.entities = uniform(self.triples.n_entities, config.dim)
        self.relations = uniform(self.triples.n_relations, config.dim)
        self.hidden, self.output = uniform(config.dim, 2 * config.dim), uniform(config.dim)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        triples = (config.depth + 1) * (config.local_size + config.non_local_size)
        return super().needs(config, sizes) + to_attend(sizes, triples, config.dim)

    def prepare_triples(self, triples: Triples) -> Triples:
        return super().prepare_triples(triples.undirected())

    def seeds_of_sets(self, seeds: Seeds) -> list[tuple[TripleSets, Iterable[Ids]]]:
        local = chain(seeds.own_items(), seeds.item_itself())
        non_local = chain(seeds.items_of_similar_users(), seeds.items_of_its_users())
        graphs = cast(Iterable[TripleSets], self.graphs)
        return list(zip(graphs, [local, non_local], strict=False))

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        users, user_places = kernels.distinct(users, self.n_users)
        items, item_places = kernels.distinct(items, self.n_items)
        of_users, of_items = _vectors(self._layers(users, items)).split([len(users), len(items)])
        return Vectors(F.embedding(user_places, of_users), F.embedding(item_places, of_items))

    def forward(self, batch: Batch) -> BatchVectors:
        nodes = BatchNodes(self, batch)
        layers = self._layers(nodes.users, nodes.items)
        if not self.config.lambda1:
            return nodes.output(_vectors(layers))
        return nodes.output(_vectors(layers), contrast=self._contrast(layers, nodes))

    def _layers(self, users: Tensor, items: Tensor) -> Tensor:
        """Return every layer of both graphs: (users and then items, graphs, depth + 2, d)."""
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

    def _contrast(self, layers: Tensor, nodes: BatchNodes) -> Tensor:
        """Return the intra-graph and inter-graph terms, summed over the batch."""
        config, counts, users = self.config, nodes.counts().to(layers.dtype), len(nodes.users)
        unit = F.normalize(layers, dim=3)
        similar = (unit[:, :, :1] * unit[:, :, 1:]).sum(3) / config.tau
        terms = config.alpha * (similar.logsumexp(2) - similar[:, :, :-1].logsumexp(2)).sum(1)
        if config.non_local_size and config.inter != "off":
            sides = [slice(users), slice(users, None)]
            terms = terms + torch.cat([self._inter(unit[side], counts[side]) for side in sides])
        return config.lambda1 * counts @ terms

    def _inter(self, unit: Tensor, counts: Tensor) -> Tensor:
        """Return each node's inter-graph term."""
        local, non_local = unit[:, 0, :-1] / self.config.tau, unit[:, 1, :-1]
        if self.config.inter == "own":
            against = local @ non_local.mT
        else:
            repeats = counts.log().repeat_interleave(local.shape[1])
            against = local @ non_local.flatten(0, 1).T + repeats
        return (against.logsumexp(2) - (local * non_local).sum(2)).sum(1)


def _vectors(layers: Tensor) -> Tensor:
    """Concatenate each node's layers, leaving out the last, which is only a negative."""
    return layers[:, :, :-1].flatten(1)
