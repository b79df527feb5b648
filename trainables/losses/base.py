"""The base class of every loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainables.batch import Batch, BatchKind, BatchSpec, BatchVectors, Vectors
from trainables.data import TrainingData
from trainables.needs import Needs, Sizes
from trainables.settings import Settings, TrainSettings

_WIDTH = 64
_SECONDS_A_SCORE = 6e-9
"""One dot product of that width, its share of the loss, and both gradients."""
_SECONDS_A_ROW = 4e-7
"""Drawing one vector, gathering it and scattering its gradient."""
_BYTES_A_NUMBER = 16
"""Autograd holds about four float32 copies of each score and each vector."""


class Loss(nn.Module, ABC):
    """Turns a model's answer to a batch into a number. Its parameters train with the model's."""

    class Config(Settings):
        pass

    revision: ClassVar[int] = 1
    """Raised whenever a change moves a built-in loss's numbers, so that its cells retrain."""
    ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Where to search its settings, as in `{"margin": {"low": 0.1, "high": 2, "log": True}}`."""
    needs_vectors: ClassVar[bool] = True
    """If so, `output` is a `BatchVectors`; if not, it may be no more than `Scored`."""
    batch_kind: ClassVar[BatchKind] = "pairs"
    """Positive pairs; rows labelled 1 and 0, about half of each; or users against all items."""
    in_batch: ClassVar[bool] = True
    """Set it to False if the loss has vectors but never compares one pair with another."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__()
        self.config = config

    @property
    def negatives(self) -> int:
        """How many sampled negatives each pair of a batch needs."""
        return 0

    @property
    def items_per_user(self) -> int:
        """How many positives each pair's user needs, the pair's own among them."""
        return 1

    @abstractmethod
    def forward(self, output: Any, batch: Batch) -> Tensor:
        """Return the loss of one batch, or of one block of it, as a single number."""

    def end_epoch(self, epochs_done: int, vectors: Callable[[], Vectors]) -> None:
        """Update any buffers after an epoch. `vectors()` gives every user's and item's vector."""

    def over_blocks(self, output: BatchVectors, batch: Batch) -> Tensor:
        """Return the mean of `forward` over the batch's blocks, each weighted by its length.

        Override it to compute all blocks at once, from `batch.block_size`.
        """
        blocks = zip(output.blocks(batch.block_size), batch.blocks(), strict=True)
        terms = [self(vectors, block) * len(block.users) for vectors, block in blocks]
        return torch.stack(terms).sum() / len(batch.users)

    def of_batch(self, output: Any, batch: Batch) -> Tensor:
        """Return the loss of a whole batch, with or without blocks."""
        if not 0 < batch.block_size < len(batch.users):
            return self(output, batch)
        # A subclass that changes `forward` alone must not get the fused formula of its base.
        for cls in type(self).__mro__:
            if "over_blocks" in vars(cls):
                break
            if "forward" in vars(cls):
                return Loss.over_blocks(self, output, batch)
        return self.over_blocks(output, batch)

    @property
    def spec(self) -> BatchSpec:
        """The batch that this loss needs."""
        in_batch = self.in_batch and self.needs_vectors and self.batch_kind != "users"
        return BatchSpec(self.batch_kind, self.negatives, self.items_per_user, in_batch)

    @classmethod
    def batch_spec(cls, config: Any, data: TrainingData | None = None) -> BatchSpec:
        """Return the batch that the loss needs under these settings.

        A constructor of the class's own may change the answer, so it runs if `data` is given.
        Without `data`, the answer comes from the class's attributes and `config` alone.
        """
        if data is not None:
            return cls(config, data).spec
        unbuilt = cls.__new__(cls)
        nn.Module.__init__(unbuilt)
        unbuilt.config = config
        try:
            return unbuilt.spec
        except AttributeError:  # a property reads something that the constructor sets
            return BatchSpec(in_batch=cls.in_batch and cls.needs_vectors)

    @classmethod
    def needs(cls, config: Any, train: TrainSettings, sizes: Sizes) -> Needs:
        """Estimate the loss's own time for each row of a batch, and its memory, at width 64."""
        spec = cls.batch_spec(config)
        if spec.kind == "users":
            rows_a_user = sizes.pairs / sizes.users
            rows = sizes.items + min(train.batch_size, sizes.users) * rows_a_user
            return Needs(
                step_seconds=sizes.items * _SECONDS_A_ROW,
                pair_seconds=rows_a_user * _SECONDS_A_ROW,
                memory=_BYTES_A_NUMBER * rows * _WIDTH,
            )
        batch = min(train.batch_size, sizes.pairs)
        block = min(train.block_size or batch, batch) if spec.in_batch else 0
        scores = spec.items_per_user * (1 + block) + spec.negatives
        rows = 1 + spec.items_per_user + (spec.negatives > 0)
        return Needs(
            pair_seconds=scores * _SECONDS_A_SCORE + rows * _SECONDS_A_ROW,
            memory=_BYTES_A_NUMBER * batch * (scores + rows * _WIDTH),
        )
