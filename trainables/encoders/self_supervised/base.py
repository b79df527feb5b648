"""The bases of the encoders that contrast two views of a node, in a batch or among all nodes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors, Vectors
from trainables.encoders import GraphEncoder
from trainables.kernels.partition import log_partition
from trainables.kernels.sampled_keys import sampled_cross_entropy
from trainables.needs import Needs, Sizes

_SECONDS_A_SCORE_A_DIMENSION = 1e-10


def sum_of(layers: Sequence[Tensor]) -> Tensor:
    """Return the sum of some layers."""
    return sum(layers[1:], layers[0])


class SelfSupervised(GraphEncoder):
    """Adds `weight` times a contrastive term at temperature `tau` to the loss."""

    class Config(GraphEncoder.Config):
        layers: int = Field(3, ge=1, le=16)
        """Propagation steps."""
        init_std: PositiveFloat = 0.0075
        """The table starts from a normal distribution with this standard deviation."""
        weight: NonNegativeFloat = 0.1
        """lambda: the weight of the encoder's contrastive term."""
        tau: float = Field(0.2, ge=1e-3)
        """The temperature of that term."""

    ranges = {
        "layers": {"low": 1, "high": 4},
        "weight": {"low": 0.002, "high": 2.0, "log": True},
        "tau": {"low": 0.05, "high": 1.0, "log": True},
    }


class ContrastInBatch(SelfSupervised):
    """A node's negatives are the other nodes of its kind in the batch."""

    class Config(SelfSupervised.Config):
        contrast_pairs: int = Field(2048, ge=2)
        """The term compares the nodes of this many pairs; a larger batch is cut into such runs."""

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        scores = 2 * min(config.contrast_pairs, sizes.pairs)
        contrast = Needs(pair_seconds=scores * config.dim * _SECONDS_A_SCORE_A_DIMENSION)
        return super().needs(config, sizes) + contrast


class ContrastAmongAll(SelfSupervised):
    """A node's negatives are all nodes of its kind, or a uniform sample that stands for them."""

    class Config(SelfSupervised.Config):
        sampled_nodes: NonNegativeInt = 0
        """Estimate each sum over all users or all items from this many of them; 0 takes all."""

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        scores = min(2 * config.sampled_nodes or sizes.nodes, sizes.nodes)
        return super().needs(config, sizes) + Needs(
            pair_seconds=2 * scores * config.dim * _SECONDS_A_SCORE_A_DIMENSION,
            memory=1024 * scores + 16 * sizes.nodes * config.dim,
        )

    def all_nodes(self) -> Tensor:
        """Return the id of every node."""
        return torch.arange(self.graph.n_nodes, device=self.table.device)

    def by_kind(self, vectors: Tensor) -> Vectors:
        """Cut a vector for every node into the users' and the items'."""
        return Vectors(*vectors.split([self.n_users, self.n_items]))

    def contrast_both(
        self, queries: Vectors | BatchVectors, keys: Tensor, batch: Batch, cap: float = math.inf
    ) -> tuple[Tensor, Tensor]:
        """Return `contrast` for the batch's users and for its items. `keys` has every node."""
        users, items = self.by_kind(keys)
        return (
            self.contrast(queries.users, users, batch.users, cap),
            self.contrast(queries.items, items, batch.items, cap),
        )

    def contrast(self, queries: Tensor, keys: Tensor, own: Tensor, cap: float = math.inf) -> Tensor:
        """Return the mean cross-entropy of a softmax over `queries @ keys.T / tau`.

        Query a's class is the key `own[a]`, whose logit in the numerator is clipped at `cap`.
        """
        queries, samples = queries / self.config.tau, self.config.sampled_nodes
        if 0 < samples < len(keys):
            loss = sampled_cross_entropy(queries, keys, own, samples)
        else:
            loss = (log_partition(queries, keys) - _own_logits(queries, keys, own)).mean()
        if cap < math.inf:
            logits = _own_logits(queries, keys, own)
            loss = loss + (logits - logits.clamp(-cap, cap)).mean()
        return loss


def _own_logits(queries: Tensor, keys: Tensor, own: Tensor) -> Tensor:
    return (queries * keys.index_select(0, own)).sum(1)
