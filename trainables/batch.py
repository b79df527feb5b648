"""What passes between the sampler, a model and a loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

BatchKind = Literal["pairs", "labelled", "users"]


@dataclass(frozen=True)
class BatchSpec:
    """The batch that a loss needs. The sampler, the planner and the pruner all read this."""

    kind: BatchKind = "pairs"
    """Positive pairs; rows labelled 1 and 0, about half of each; or users against all items."""
    negatives: int = 0
    """Sampled negatives a pair."""
    items_per_user: int = 1
    """Positives of each pair's user, the pair's own among them."""
    in_batch: bool = False
    """Whether the loss may compare pairs with one another, so that `train.block_size` matters."""

    @property
    def draws_negatives(self) -> bool:
        """Whether the sampler must find items that a user lacks."""
        return self.kind == "labelled" or (self.kind == "pairs" and self.negatives > 0)


@dataclass(frozen=True)
class Batch:
    """B (user, positive item) pairs, with negatives if the loss asks for them.

    If the loss asks for whole users, `users` are distinct and `items` are all the items.
    """

    users: Tensor
    items: Tensor
    negatives: Tensor
    """(ceil(B / N), N): each run of N pairs shares one row of N negatives. N may be 0."""
    labels: Tensor | None = None
    """If the loss asks for labelled rows, the pairs are not all positive, and this says which."""
    more_items: Tensor | None = None
    """(M - 1, B): further positives of each pair's user, if the loss asks for M of them."""

    def rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """The users, items and labels of every pair scored: each pair, then its negatives."""
        if self.labels is not None:
            return self.users, self.items, self.labels
        items = torch.cat([self.items[:, None], self.per_pair(self.negatives)], dim=1)
        labels = F.pad(torch.ones_like(items[:, :1]), (0, items.shape[1] - 1))
        return self.users.repeat_interleave(items.shape[1]), items.flatten(), labels.flatten()

    def per_pair(self, shared: Tensor) -> Tensor:
        """Repeat each group's row of `shared` for the pairs of that group."""
        return shared.repeat_interleave(max(1, self.negatives.shape[1]), dim=0)[: len(self.users)]

    def look_up(self, embed: Callable[[Tensor, Tensor], "Vectors"]) -> "BatchVectors":
        more = self.items.new_empty(0, 0) if self.more_items is None else self.more_items
        parts = [self.items, self.negatives, more]
        users, items = embed(self.users, torch.cat([ids.flatten() for ids in parts]))
        vectors = zip(parts, items.split([ids.numel() for ids in parts]), strict=True)
        own, negatives, further = (rows.view(*ids.shape, users.shape[1]) for ids, rows in vectors)
        return BatchVectors(users, own, negatives, further)


class Vectors(NamedTuple):
    users: Tensor
    items: Tensor


class Scored(Protocol):
    """A model's answer to a batch, as a loss that needs only scores sees it."""

    @property
    def positive_scores(self) -> Tensor:
        """(B,): the scores of the batch's own pairs."""

    @property
    def negative_scores(self) -> Tensor:
        """(B, N)"""


class PairScores(NamedTuple):
    positive_scores: Tensor
    negative_scores: Tensor
    terms: Mapping[str, Tensor] = {}
    """The model's extra loss terms, by name. Training adds them to the loss."""


@dataclass(frozen=True)
class BatchVectors:
    """The vectors of a batch's users (B, d), items (B, d) and negatives (groups, N, d)."""

    users: Tensor
    items: Tensor
    negatives: Tensor
    more_items: Tensor
    """(M - 1, B, d)"""
    terms: Mapping[str, Tensor] = field(default_factory=dict)
    """The model's extra loss terms, by name. Training adds them to the loss."""

    @property
    def positive_scores(self) -> Tensor:
        return (self.users * self.items).sum(1)

    @property
    def negative_scores(self) -> Tensor:
        groups, size, _ = self.negatives.shape
        if size == 1:  # a batched product of single rows is slow
            return (self.users[:, None] * self.negatives).sum(2)
        grouped = F.pad(self.users, (0, 0, 0, groups * size - len(self.users)))
        scores = grouped.view(self.negatives.shape) @ self.negatives.mT
        return scores.view(-1, size)[: len(self.users)]
