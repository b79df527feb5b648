import math

import torch.nn.functional as F
from torch import Tensor

from trainables.batch import Batch, Vectors
from trainables.data import TrainingData
from trainables.encoders.base import VectorModel
from trainables.encoders.knowledge.common.transr import TransR
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, generator, xavier
from trainables.needs import Needs, Sizes


class CKE(VectorModel):
    """MF whose items also carry a TransR embedding; the structural part of Zhang et al. (2016)."""

    class Config(KnowledgeConfig, VectorModel.Config):
        pass

    needs_graph = True

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.triples, dim = Triples.of(data, config), config.dim
        self.triples_a_pair = len(self.triples) / len(data.interactions)
        self.users, self.offsets = xavier(data.n_users, dim), xavier(data.n_items, dim)
        self.entities = xavier(self.triples.n_entities, dim)
        self.transr = TransR(self.triples.n_relations, dim)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        transr = Needs(pair_seconds=3e-7 * config.dim * sizes.triples / sizes.pairs)
        return super().needs(config, sizes) + transr

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        vectors = F.embedding(items, self.offsets) + F.embedding(items, self.entities)
        return Vectors(F.embedding(users, self.users), vectors)

    def draw_triples(self, batch: Batch) -> Tensor:
        """Draw so many triples that their epoch ends together with the interactions' epoch."""
        rng, count = generator(), math.ceil(self.triples_a_pair * len(batch.users))
        chosen = rng.integers(len(self.triples), size=count)
        return self.triples.with_false_tails(chosen, rng).to(batch.users.device)

    def own_loss(self, batch: Batch) -> Tensor:
        vectors = self.transr.project(self.entities, self.draw_triples(batch))
        return self.transr.ranking_loss(F.normalize(vectors, dim=2))
