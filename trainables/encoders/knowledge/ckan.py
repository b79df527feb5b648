from collections.abc import Iterable

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables.batch import Vectors
from trainables.data import Ids, TrainingData
from trainables.encoders import VectorModel
from trainables.encoders.knowledge.common.triple_sets import (
    Seeds,
    TripleSetModel,
    TripleSets,
    to_attend,
)
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, xavier
from trainables.needs import Needs, Sizes


class CKAN(TripleSetModel, VectorModel):
    """Attention over triples grown from collaborative seeds (Wang et al., 2020)."""

    class Config(KnowledgeConfig, VectorModel.Config):
        depth: int = Field(3, ge=1, le=8)
        """Layers of triples."""
        user_size: int = Field(8, ge=1, le=1024)
        """Triples in each of a user's layers."""
        item_size: int = Field(64, ge=1, le=1024)
        """Triples in each of an item's layers."""

    ranges = {
        "depth": {"low": 1, "high": 3},
        "user_size": {"choices": [8, 16, 32, 64]},
        "item_size": {"choices": [32, 64, 128]},
    }

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        dim = config.dim
        self.user_sets = TripleSets(config.depth, config.user_size)
        self.item_sets = TripleSets(config.depth, config.item_size)
        self.entities = xavier(self.triples.n_entities, dim)
        self.relations = xavier(self.triples.n_relations, dim)
        self.first = xavier(dim, 2 * dim)
        self.second = xavier(dim, dim)
        self.output = xavier(1, dim)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        triples = config.depth * (config.user_size + config.item_size) // 2
        return super().needs(config, sizes) + to_attend(sizes, triples, config.dim)

    def seeds_of_sets(self, seeds: Seeds) -> list[tuple[TripleSets, Iterable[Ids]]]:
        return [(self.user_sets, seeds.own_items()), (self.item_sets, seeds.items_of_its_users())]

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.embed_nodes(users, items, self._concatenated)

    def _concatenated(self, nodes: Tensor) -> Tensor:
        entities = self.entities
        hidden = self.keys.first_layer(self.first, entities, self.relations).relu_()
        logits = ((hidden @ self.second.T).relu_() @ self.output[0]).sigmoid()
        users, items = nodes[nodes < self.n_users], nodes[nodes >= self.n_users] - self.n_users
        starts = [self.user_sets.mean_head(users, entities), F.embedding(items, entities)[:, None]]
        layers = [
            self.user_sets.attend(users, entities, logits),
            self.item_sets.attend(items, entities, logits),
        ]
        return torch.cat([torch.cat(starts), torch.cat(layers)], dim=1).flatten(1)
