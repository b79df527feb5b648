import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import VectorModel
from trainables.encoders.knowledge.common.triple_sets import Keys, Seeds, TripleSets, grow
from trainables.encoders.knowledge.common.triples import GraphConfig, Triples, xavier


class CKAN(VectorModel):
    """Attention over triples grown from collaborative seeds (Wang et al., 2020)."""

    class Config(GraphConfig, VectorModel.Config):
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

    needs_graph = True

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        triples = Triples.of(data, config).with_loops(data.n_items)
        seeds, dim = Seeds(data.interactions), config.dim
        of_users = grow(triples, seeds.own_items(), config.depth, config.user_size)
        of_items = grow(triples, seeds.items_of_its_users(), config.depth, config.item_size)
        self.keys = Keys(triples, of_users, of_items)
        self.user_sets, self.item_sets = (
            TripleSets(of_users, self.keys),
            TripleSets(of_items, self.keys),
        )
        self.entities, self.relations = (
            xavier(triples.n_entities, dim),
            xavier(triples.n_relations, dim),
        )
        self.first, self.second, self.output = (
            xavier(dim, 2 * dim),
            xavier(dim, dim),
            xavier(1, dim),
        )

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
