from typing import cast

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from trainables.data import TrainingData
from trainables.encoders.base import Scorer, TrainableModel
from trainables.encoders.knowledge.common.neighbourhood import (
    Neighbourhood,
    item_by_item,
    to_walk_trees,
)
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, linear, xavier
from trainables.needs import Needs, Sizes


class KGCN(TrainableModel):
    """Neighbours, weighted by the user's interest in each relation (Wang et al., 2019)."""

    class Config(KnowledgeConfig):
        dim: PositiveInt = 16
        """The width of the embeddings."""
        hops: int = Field(1, ge=1, le=4)
        """The depth of an item's tree."""
        neighbours: int = Field(8, ge=1, le=64)
        """The children of each node."""

    ranges = {
        "hops": {"low": 1, "high": 2},
        "neighbours": {"choices": [4, 8, 16]},
    }

    needs_graph = True

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graph, dim = Neighbourhood(Triples.of(data, config), config.neighbours), config.dim
        self.users = xavier(data.n_users, dim)
        self.entities = xavier(self.graph.triples.n_entities, dim)
        self.relations = xavier(self.graph.triples.n_relations, dim)
        self.maps = nn.ModuleList(linear(dim, dim) for _ in range(config.hops))

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        trees = to_walk_trees(sizes, config.neighbours, config.hops, config.dim)
        return super().needs(config, sizes) + trees

    # The factors 1/d and 1/K are those of the authors' code, which their settings assume.
    def _interest(self, users: Tensor) -> Tensor:
        return F.embedding(users, self.users) @ self.relations.T / self.config.dim

    def _shares(self, logits: Tensor, axis: int) -> Tensor:
        return logits.softmax(axis) / self.config.neighbours

    def weighted_tree(self, users: Tensor, items: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's entities (n, K^level) and its children's weights (n, K^level, K)."""
        levels, relations = self.graph.tree(items, self.config.hops)
        interest, size = self._interest(users), self.config.neighbours
        logits = [interest.gather(1, edges).view(len(users), -1, size) for edges in relations]
        return levels, [self._shares(each, 2) for each in logits]

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        levels, weights = self.weighted_tree(users, items)
        states = [F.embedding(level, self.entities) for level in levels]
        for affine in self.maps:
            activation = torch.tanh if len(states) == 2 else torch.relu
            states = [
                activation(affine(own + (shares[..., None] * below.view(*shares.shape, -1)).sum(2)))
                for own, below, shares in zip(states, states[1:], weights, strict=False)
            ]
        return (F.embedding(users, self.users) * states[0][:, 0]).sum(1)

    def scorer(self) -> Scorer:
        # With one hop, an item's neighbours are mapped once and a user only weights them.
        if self.config.hops > 1:
            return super().scorer()
        affine = cast(nn.Linear, self.maps[0])
        own, mapped = affine(self.item_vectors()), self.entities @ affine.weight.T

        def score(users: Tensor) -> Tensor:
            vectors, interest = self.users[users], self._interest(users).T.contiguous()

            def of_items(items: Tensor) -> Tensor:
                (_, below), (edges,) = self.graph.tree(items, 1)
                shares = self._shares(interest[edges], 1)
                return (own[items, None].baddbmm(shares.mT, mapped[below]).tanh() * vectors).sum(2)

            return item_by_item(of_items, users, self.n_items)

        return score

    def item_vectors(self) -> Tensor:
        return self.entities[: self.n_items]
