"""The bases of the losses that compare a pair's cosine with those of sampled negatives."""

from abc import abstractmethod
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.kernels.unit import unit
from trainables.losses.base import Loss

_SCORES_IN_CACHE = 1 << 18
_MASKED = -1e4


class Groups(NamedTuple):
    """G groups of N pairs, each group with the N negatives that its pairs share."""

    users: Tensor
    """(G, N) ids"""
    items: Tensor
    """(G, N) ids"""
    negatives: Tensor
    """(G, N) ids"""
    positive_cosines: Tensor
    """(G, N)"""
    negative_cosines: Tensor
    """(G, N, N): a pair's are along the last axis."""


class SampledLoss(Loss):
    """The mean over pairs of `of_pairs`. It trains on cosines, and by default ranks by them."""

    class Config(Loss.Config):
        samples: int = Field(1000, ge=2, le=4096)
        """Uniform negatives a pair. That many pairs share them."""

        def implied(self) -> dict[str, Any]:
            return {"encoder.ranking": "cosine"}

    ranges = {"samples": {"choices": [128, 512, 2048]}}
    in_batch = False

    @property
    def negatives(self) -> int:
        return self.config.samples

    @abstractmethod
    def of_pairs(self, groups: Groups) -> Tensor:
        """Return each pair's loss, (G, N)."""

    def candidates(self, output: BatchVectors, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the ids and the vectors of each group's negatives."""
        return batch.negatives, output.negatives

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        negative_ids, negatives = self.candidates(output, batch)
        (count, size), users = negative_ids.shape, unit(output.users)
        own = (users * unit(output.items)).sum(1)
        # A CPU takes few enough groups at a time for their scores to stay in its cache.
        at_once = max(1, _SCORES_IN_CACHE // size**2) if kernels.compiled(users) else count
        rows = [_grouped(each, count, size) for each in (batch.users, batch.items, own, users)]
        parts = (each.split(at_once) for each in (*rows, negative_ids, unit(negatives)))
        losses = [
            self.of_pairs(Groups(user_ids, item_ids, ids, cosines, left @ right.mT))
            for user_ids, item_ids, cosines, left, ids, right in zip(*parts, strict=True)
        ]
        return torch.cat(losses).flatten()[: len(users)].mean()


def _grouped(rows: Tensor, count: int, size: int) -> Tensor:
    """Return the rows as `count` groups, the last filled up with zeros."""
    if count == 1:
        return rows[None]
    if missing := count * size - len(rows):
        rows = F.pad(rows, (0, 0) * (rows.ndim - 1) + (0, missing))
    return rows.unflatten(0, (count, size))


class SoftmaxLoss(SampledLoss):
    """Adds a softmax's denominator, with mixed negatives and the logQ correction."""

    class Config(SampledLoss.Config):
        tau: float = Field(0.1, ge=1e-3)
        """The temperature."""
        batch_share: float = Field(0, ge=0, le=1)
        """The share of the negatives that are other pairs' items; 0.5 is mixed sampling."""
        log_q: bool = False
        """Subtract from each negative's logit the log of its chance of being drawn (logQ)."""

        @property
        def from_batch(self) -> int:
            """How many of a pair's negatives are other pairs' items."""
            return round(self.batch_share * self.samples)

        def inert(self) -> set[str]:
            if not self.from_batch:
                return {"batch_share", "log_q"}  # uniform negatives need no correction
            return set()

    ranges = {"tau": {"low": 0.05, "high": 2.0, "log": True}}
    chances: Tensor
    """Each item's chance of being any one negative, over that under uniform sampling."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        share, pairs = config.from_batch / max(1, config.samples), data.interactions
        popularity = pairs.item_degrees.clip(min=1) * pairs.n_items / len(pairs)
        chances = torch.tensor(share * popularity + 1 - share, dtype=torch.get_default_dtype())
        self.register_buffer("chances", chances, persistent=False)

    def candidates(self, output: BatchVectors, batch: Batch) -> tuple[Tensor, Tensor]:
        (count, size), taken = batch.negatives.shape, self.config.from_batch
        if not taken:
            return super().candidates(output, batch)
        # Each group takes the items of its own first pairs, and a short one wraps round.
        places = torch.arange(count * size, device=batch.items.device).view(count, size)
        places = places[:, :taken] % len(batch.items)
        return (
            torch.cat([batch.items[places], batch.negatives[:, taken:]], dim=1),
            torch.cat([F.embedding(places, output.items), output.negatives[:, taken:]], dim=1),
        )

    def log_partition(self, groups: Groups) -> Tensor:
        """Return the log of each pair's sum of `exp(cosine / tau)` over its negatives.

        Once negatives come from the batch, copies of the pair's own item are left out.
        """
        logits = groups.negative_cosines / self.config.tau
        if self.config.from_batch:
            if self.config.log_q:
                logits = logits - self.chances[groups.negatives].log()[:, None]
            is_own = groups.items[:, :, None] == groups.negatives[:, None]
            logits = logits.masked_fill(is_own, _MASKED)
        return logits.logsumexp(2)
