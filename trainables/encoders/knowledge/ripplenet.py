from collections.abc import Iterable

import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from trainables.batch import Batch
from trainables.data import Ids, TrainingData
from trainables.encoders.base import Scorer, TrainableModel, joined
from trainables.encoders.knowledge.common.triple_sets import Seeds, TripleSetModel, TripleSets
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, per_relation, xavier
from trainables.needs import Needs, Sizes

_USERS_AT_ONCE = 4


class RippleNet(TripleSetModel, TrainableModel):
    """An item attends over the triples that ripple out from a user's items (Wang et al., 2018)."""

    class Config(KnowledgeConfig):
        dim: PositiveInt = 16
        """The width of the embeddings."""
        hops: int = Field(2, ge=1, le=8)
        """Ripple sets a user."""
        ripple_size: int = Field(32, ge=1, le=1024)
        """Triples in each."""
        triple_weight: NonNegativeFloat = 0.01
        """The weight of the term that rewards the sets' triples."""
        triple_l2: NonNegativeFloat = 1e-7
        """The penalty on the sets' heads, relations and tails, summed over the batch."""

    ranges = {
        "hops": {"low": 1, "high": 2},
        "ripple_size": {"choices": [16, 32, 64]},
        "triple_weight": {"low": 0.001, "high": 0.1, "log": True},
        "triple_l2": {"low": 1e-08, "high": 0.0001, "log": True},
    }

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        dim = config.dim
        self.sets = TripleSets(config.hops, config.ripple_size)
        self.entities = xavier(self.triples.n_entities, dim)
        self.relations = xavier(self.triples.n_relations, dim, dim)
        self.transform = xavier(dim, dim)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        values = config.hops * config.ripple_size * config.dim
        return super().needs(config, sizes) + Needs(
            seconds=1e-4 * sizes.users,
            step_seconds=5e-7 * sizes.triples,
            pair_seconds=8e-8 * values,
            scoring_seconds=5e-10 * sizes.users * sizes.items * values,
        )

    def seeds_of_sets(self, seeds: Seeds) -> list[tuple[TripleSets, Iterable[Ids]]]:
        return [(self.sets, seeds.own_items())]

    def _mapped_heads(self) -> Tensor:
        """Return R e_head, once for each distinct (head, relation)."""
        heads = F.embedding(self.keys.heads, self.entities)
        return per_relation(heads, self.relations.mT, self.keys.relations)

    def _ripples(self, users: Tensor, mapped: Tensor) -> tuple[Tensor, Tensor]:
        keys, tails = self.sets.keys[users], self.sets.tails[users]
        return F.embedding(keys, mapped), F.embedding(tails, self.entities)

    def _score(self, users: Tensor, items: Tensor, mapped: Tensor) -> Tensor:
        """Return each user's scores for n items, whose vectors are `items`: (users, n, d)."""
        heads, tails = self._ripples(users, mapped)
        responses = []
        for hop_heads, hop_tails in zip(heads.unbind(1), tails.unbind(1), strict=True):
            responses.append((items @ hop_heads.mT).softmax(2) @ hop_tails)
            items = (items + responses[-1]) @ self.transform
        return (items * sum(responses)).sum(2)

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = F.embedding(items, self.entities)[:, None]
        return self._score(users, vectors, self._mapped_heads())[:, 0]

    def scorer(self) -> Scorer:
        mapped, items = self._mapped_heads(), self.item_vectors()[None]
        return lambda users: joined(
            (self._score(few, items, mapped) for few in users.split(_USERS_AT_ONCE)), len(users)
        )

    def item_vectors(self) -> Tensor:
        return self.entities[: self.n_items]

    def own_loss(self, batch: Batch) -> Tensor:
        users, counts = batch.rows()[0].unique(return_counts=True)
        counts = counts.to(self.entities.dtype)
        keys, tails = self.sets.keys[users], self.sets.tails[users]
        # The reward is e_head R e_tail, the transpose of the form that attention uses.
        heads = F.embedding(self.keys.heads, self.entities)
        mapped = per_relation(heads, self.relations, self.keys.relations)
        left, right = self._ripples(users, mapped)
        reward = counts @ (left * right).sum(3).sigmoid().mean(2).sum(1) / counts.sum()
        of_entities = self.entities.square().sum(1, keepdim=True)
        of_relations = self.relations.square().sum((1, 2))[:, None]
        of_heads = F.embedding(self.keys.heads, of_entities)
        of_keys = of_heads + F.embedding(self.keys.relations, of_relations)
        norms = (F.embedding(keys, of_keys) + F.embedding(tails, of_entities)).sum((1, 2, 3))
        return self.config.triple_l2 * counts @ norms - self.config.triple_weight * reward
