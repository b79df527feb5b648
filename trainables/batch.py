"""What passes between the sampler, a model and a loss."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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

    def block_size(self, wanted: int) -> int:
        """Return the pairs in a block, or 0 for the whole batch.

        Pairs that share sampled negatives stay together, so `wanted` is rounded up to whole groups.
        """
        group = max(1, self.negatives)
        return math.ceil(wanted / group) * group if self.in_batch else 0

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
    block_size: int = 0
    """Each run of this many pairs are one another's in-batch negatives. 0 means all B pairs."""

    def blocks(self) -> list["Batch"]:
        """Cut the batch into its blocks, each a batch of its own. The last may be shorter."""
        if not self.block_size:
            return [self]
        size, group = self.block_size, max(1, self.negatives.shape[1])
        return [
            Batch(
                self.users[first : first + size],
                self.items[first : first + size],
                self.negatives[first // group : (first + size) // group],
                None if self.labels is None else self.labels[first : first + size],
                None if self.more_items is None else self.more_items[:, first : first + size],
            )
            for first in range(0, len(self.users), size)
        ]

    def rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the users, items and labels to be scored: each pair, then its negatives."""
        if self.labels is not None:
            return self.users, self.items, self.labels
        items = torch.cat([self.items[:, None], self.per_pair(self.negatives)], dim=1)
        labels = F.pad(torch.ones_like(items[:, :1]), (0, items.shape[1] - 1))
        return self.users.repeat_interleave(items.shape[1]), items.flatten(), labels.flatten()

    def per_pair(self, shared: Tensor) -> Tensor:
        """Repeat each group's row of `shared` for the pairs of that group."""
        return shared.repeat_interleave(max(1, self.negatives.shape[1]), dim=0)[: len(self.users)]

    def look_up(self, embed: Callable[[Tensor, Tensor], "Vectors"]) -> "BatchVectors":
        """Return the vectors of every id in the batch, from one call of `embed`."""
        more = self.items.new_empty(0, 0) if self.more_items is None else self.more_items
        parts = [self.items, self.negatives, more]
        users, items = embed(self.users, torch.cat([ids.flatten() for ids in parts]))
        sizes = [ids.numel() for ids in parts]
        if sum(sizes[1:]):
            own, negatives, further = items.split(sizes)
        else:  # the backward pass of a split would copy every row
            own, negatives, further = items, items.detach()[:0], items.detach()[:0]
        width = users.shape[1]
        negatives = negatives.view(*self.negatives.shape, width)
        return BatchVectors(users, own, negatives, further.view(*more.shape, width))


class Vectors(NamedTuple):
    """One row for each of some users, and one for each of some items."""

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
    """The answer to a batch from a model that has scores and no vectors."""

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

    def blocks(self, size: int) -> list["BatchVectors"]:
        """Cut the vectors as `Batch.blocks` cuts the ids."""
        users, items = self.users.split(size), self.items.split(size)
        negatives = self.negatives.split(size // max(1, self.negatives.shape[1]))
        more = self.more_items.split(size, 1) if len(self.more_items) else None
        return [
            replace(
                self,
                users=users[n],
                items=items[n],
                negatives=negatives[n],
                more_items=more[n] if more else self.more_items,
            )
            for n in range(len(users))
        ]

    @property
    def positive_scores(self) -> Tensor:
        """(B,): the scores of the batch's own pairs."""
        return (self.users * self.items).sum(1)

    @property
    def negative_scores(self) -> Tensor:
        """(B, N): each pair's scores for its group's negatives."""
        groups, size, _ = self.negatives.shape
        if size == 1:  # a batched product of single rows is slow
            return (self.users[:, None] * self.negatives).sum(2)
        grouped = F.pad(self.users, (0, 0, 0, groups * size - len(self.users)))
        scores = grouped.view(self.negatives.shape) @ self.negatives.mT
        return scores.view(-1, size)[: len(self.users)]
