from collections.abc import Callable
from functools import partial
from typing import Literal, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from trainables.data import Interactions, TrainingData
from trainables.encoders.base import Scorer, TrainableModel, joined
from trainables.encoders.knowledge.common.neighbourhood import (
    Neighbourhood,
    item_by_item,
    to_walk_trees,
)
from trainables.encoders.knowledge.common.triples import (
    KnowledgeConfig,
    Triples,
    generator,
    linear,
    per_relation,
    sample_lists,
    xavier,
)
from trainables.needs import Needs, Sizes

_SUMMARIES_AT_ONCE = 4096


class CGKGR(TrainableModel):
    """The user and the item together guide attention over the item's graph (Chen et al., 2022)."""

    class Config(KnowledgeConfig):
        dim: PositiveInt = 16
        """The width of the embeddings."""
        hops: int = Field(1, ge=1, le=4)
        """The depth of an item's tree."""
        neighbours: int = Field(16, ge=1, le=64)
        """The length of every neighbour list. They are drawn anew each epoch."""
        heads: PositiveInt = 8
        """Attention heads."""
        combine: Literal["concat", "sum", "messages"] = "concat"
        """How a node joins its messages; `messages` leaves the node itself out."""
        guidance: Literal["max", "mix"] = "max"
        """The element-wise larger of the user's and the item's summaries, or a mix of them."""
        user_share: float = Field(0.5, ge=0, le=1)
        """The user's share in that mix."""

        @model_validator(mode="after")
        def _heads_divide_dim(self) -> Self:
            if self.dim % self.heads:
                raise ValueError("heads must divide dim")
            return self

        def inert(self) -> set[str]:
            return {"user_share"} if self.guidance == "max" else set()

    ranges = {
        "hops": {"low": 1, "high": 2},
        "neighbours": {"choices": [4, 8, 16]},
    }

    needs_graph = True

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        pairs, dim, size = data.interactions, config.dim, config.neighbours
        self.graph = Neighbourhood(Triples.of(data, config), size)
        by_item = Interactions.from_pairs(pairs.items, pairs.users, pairs.n_items, pairs.n_users)
        self.items_of, self.users_of = _Lists(pairs, size), _Lists(by_item, size)
        self.users = xavier(data.n_users, dim)
        self.entities = xavier(self.graph.triples.n_entities, dim)
        self.relations = xavier(self.graph.triples.n_relations, dim, dim)
        self.interacts = xavier(dim, dim)

        def affine(parts: int) -> nn.Linear:
            return linear(dim * parts if config.combine == "concat" else dim, dim)

        self.user_map = affine(2)
        self.item_maps = nn.ModuleList(affine(2) for _ in range(config.hops))
        self.node_maps = nn.ModuleList([*(affine(2) for _ in range(config.hops - 1)), affine(3)])

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        trees = to_walk_trees(sizes, config.neighbours, config.hops, config.dim)
        interactions = Needs(pair_seconds=1e-7 * config.neighbours * config.dim)
        return super().needs(config, sizes) + trees + interactions

    def start_epoch(self) -> None:
        for lists in (self.graph, self.items_of, self.users_of):
            lists.redraw()

    def _attend(self, queries: Tensor, neighbours: Tensor) -> Tensor:
        """Return multi-head attention over the neighbours, which lie on the second-last axis."""
        slices = (self.config.heads, -1)
        queries, neighbours = queries.unflatten(-1, slices), neighbours.unflatten(-1, slices)
        logits = (queries * neighbours).sum(-1, keepdim=True) / neighbours.shape[-1] ** 0.5
        return (logits.softmax(-3) * neighbours).sum(-3).flatten(-2)

    def _combine(self, affine: nn.Module, own: Tensor, *messages: Tensor) -> Tensor:
        if self.config.combine == "concat":
            return affine(torch.cat([own, *messages], dim=-1))
        return affine(sum(messages, own if self.config.combine == "sum" else 0))

    def _summary(
        self, ids: Tensor, table: Tensor, lists: "_Lists", other: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each id's vector, and its message from its interactions; zero if it has none."""
        distinct, places = ids.unique(return_inverse=True)
        queries = F.embedding(distinct, table) @ self.interacts.T
        messages = self._attend(queries[:, None], F.embedding(lists.ids[distinct], other))
        return F.embedding(ids, table), F.embedding(places, messages * lists.filled[distinct, None])

    def _user_vectors(self, users: Tensor) -> Tensor:
        summary = self._summary(users, self.users, self.items_of, self.entities)
        return self._combine(self.user_map, *summary).tanh()

    def score_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        user = self._user_vectors(users)
        item, from_users = self._summary(items, self.entities, self.users_of, self.users)
        levels, relations = self.graph.tree(items, self.config.hops)
        states = [F.embedding(level, self.entities) for level in levels]
        for item_map, node_map in zip(self.item_maps, self.node_maps, strict=True):
            last = len(states) == 2
            activation: Callable[[Tensor], Tensor] = torch.tanh if last else torch.relu
            guide = self._guide(user, activation(self._combine(item_map, item, from_users)))
            extra = [from_users[:, None]] if last else []
            states = [
                activation(
                    self._combine(node_map, own, *extra, self._message(guide, own, below, edges))
                )
                for own, below, edges in zip(states, states[1:], relations, strict=False)
            ]
        return (user * states[0][:, 0]).sum(1)

    def _guide(self, user: Tensor, item: Tensor) -> Tensor:
        if self.config.guidance == "max":
            return torch.maximum(user, item)
        return torch.lerp(item, user, self.config.user_share)

    def _message(self, guide: Tensor, own: Tensor, below: Tensor, edges: Tensor) -> Tensor:
        """Return each node's message from its children, under attention that `guide` steers."""
        # A node's edges mostly share a few relations, so each distinct query is computed once.
        size, n_relations = self.config.neighbours, len(self.relations)
        guided = (guide[:, None] * own).flatten(0, 1)
        parents = torch.arange(len(guided), device=edges.device).repeat_interleave(size)
        codes, places = (parents * n_relations + edges.flatten()).unique_consecutive(
            return_inverse=True
        )
        queries = per_relation(
            F.embedding(codes // n_relations, guided), self.relations.mT, codes % n_relations
        )
        shape = (*own.shape[:2], size, -1)
        return self._attend(F.embedding(places, queries).view(shape), below.view(shape))

    def scorer(self) -> Scorer:
        """Score every item, doing once for all users the work that depends only on the item.

        With one hop, the user enters an item's vector only through the guide. A neighbour's
        attention logit is linear in the guide, so it is the guide times a key that depends on the
        item alone. The node map is linear too: it splits into a part without the message, and
        the attention's mix of values, which are the neighbours passed through the message's
        columns of the map. A pair then costs one product with the keys, a softmax, and one
        product with the values. A deeper tree has no such form, and is scored pair by pair.
        """
        if self.config.hops > 1:
            return super().scorer()
        node_map, slices = cast(nn.Linear, self.node_maps[0]), (self.config.heads, -1)
        blocks = torch.arange(self.n_items, device=self.users.device).split(_SUMMARIES_AT_ONCE)
        parts = (self._summary(ids, self.entities, self.users_of, self.users)[1] for ids in blocks)
        summary = self.item_vectors(), joined(parts, self.n_items)
        guides = self._combine(self.item_maps[0], *summary).tanh()
        without_message = self._combine(node_map, *summary, torch.zeros_like(guides))
        message_map = node_map.weight[:, -self.config.dim :].unflatten(1, slices)

        def of_items(user: Tensor, items: Tensor) -> Tensor:
            # i: item, k: neighbour, h: head, s: place in a head's slice, d: dimension
            (own, below), (edges,) = self.graph.tree(items, 1)
            below = self.entities[below].unflatten(2, slices)
            matrices = self.relations[edges].unflatten(2, slices)
            keys = torch.einsum("ikhs,ikhsd->ikhd", below, matrices)
            keys = keys.flatten(1, 2) * self.entities[own] / below.shape[3] ** 0.5
            values = torch.einsum("ikhs,dhs->ikhd", below, message_map).flatten(1, 2)
            logits = keys @ self._guide(user, guides[items, None]).mT
            shares = logits.unflatten(1, below.shape[1:3]).softmax(1).flatten(1, 2)
            return (without_message[items, None].baddbmm(shares.mT, values).tanh() * user).sum(2)

        return lambda users: item_by_item(
            partial(of_items, self._user_vectors(users)), users, self.n_items
        )

    def item_vectors(self) -> Tensor:
        return self.entities[: self.n_items]


class _Lists(nn.Module):
    """A sample of each user's items, or of each item's users."""

    ids: Tensor
    filled: Tensor

    def __init__(self, pairs: Interactions, size: int) -> None:
        super().__init__()
        self.pairs = pairs
        self.register_buffer("ids", torch.empty(pairs.n_users, size, dtype=torch.int64))
        self.register_buffer("filled", torch.from_numpy(pairs.user_degrees > 0), persistent=False)
        self.redraw()

    def redraw(self) -> None:
        chosen = sample_lists(self.pairs.starts, self.ids.shape[1], generator())
        self.ids.copy_(torch.from_numpy(self.pairs.items[chosen]))
