"""One epoch's batches, drawn at once on the device that trains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchSpec
from trainables.data import Interactions, TrainingData
from trainables.errors import InputError
from trainables.settings import TrainSettings

REVISION = 1
_FINENESS = 1 << 30


def steps_an_epoch(spec: BatchSpec, settings: TrainSettings, data: TrainingData) -> int:
    """Count the batches in one epoch. `spec` comes from `Loss.batch_spec`."""
    if spec.kind == "users":
        return math.ceil(data.n_users / settings.batch_size)
    degrees = data.interactions.user_degrees
    degrees = degrees[_is_sampled(spec, data)]
    rows = int(degrees.sum())
    if settings.sampler == "per_user":
        rows -= rows % len(degrees)
    if spec.kind == "labelled":
        fixed = _fixed_rows(spec, settings, data)
        rows += rows if fixed is None else len(fixed)
    return math.ceil(rows / settings.batch_size)


def check_batches(spec: BatchSpec, settings: TrainSettings, data: TrainingData) -> None:
    """Raise `InputError` if such batches cannot be drawn from this data."""
    if spec.draws_negatives:
        _fixed_rows(spec, settings, data)
        _is_sampled(spec, data)


def _is_sampled(spec: BatchSpec, data: TrainingData) -> np.ndarray:
    """Mark the users who have a positive and, if the loss needs one, a negative."""
    degrees = data.interactions.user_degrees
    sampled = degrees > 0
    if spec.draws_negatives:
        sampled &= degrees < data.n_items
    if not sampled.any():
        raise InputError("every user has every item, so there is no negative to draw")
    return sampled


def _fixed_rows(
    spec: BatchSpec, settings: TrainSettings, data: TrainingData
) -> Interactions | None:
    """Return the label-0 rows that serve as negatives, or None if negatives are drawn anew."""
    if settings.negative_rows == "fresh" or not spec.draws_negatives:
        return None
    if not data.negatives:
        raise InputError("train.negative_rows=fixed needs the labelled task, with its label-0 rows")
    if spec.negatives > 1:
        raise InputError(
            "train.negative_rows=fixed needs one negative a pair, "
            f"and this loss asks for {spec.negatives}"
        )
    return data.negatives


@dataclass(frozen=True)
class _Draws:
    """Random integers: the CPU draws from `rng`, and a GPU from its own generator."""

    rng: np.random.Generator
    device: torch.device

    def order(self, length: int) -> Tensor:
        if kernels.on_host(self.device):
            return torch.from_numpy(self.rng.permutation(length))
        return torch.randperm(length, device=self.device)

    def below(self, limits: Tensor | int, *shape: int) -> Tensor:
        if kernels.on_host(self.device):
            return torch.from_numpy(self.rng.integers(np.asarray(limits), size=shape))
        return torch.randint(2**62, shape, device=self.device) % limits

    def fractions(self, *shape: int) -> Tensor:
        return self.below(_FINENESS, *shape).double() / _FINENESS


class _Pairs(NamedTuple):
    """`Interactions` as tensors."""

    users: Tensor
    items: Tensor
    starts: Tensor
    degrees: Tensor
    totals: Tensor
    """The sum of the weights before each pair, and then of all. Empty if there are no weights."""

    @classmethod
    def of(cls, pairs: Interactions) -> "_Pairs":
        weights = pairs.weights
        totals = np.empty(0) if weights is None else np.append(0, weights.cumsum(dtype=float))
        arrays = pairs.users, pairs.items, pairs.starts, pairs.user_degrees, totals
        return cls(*map(torch.tensor, arrays))

    def to(self, device: torch.device) -> "_Pairs":
        return _Pairs(*(tensor.to(device) for tensor in self))

    def one_pass(self, draws: _Draws) -> Tensor:
        """Return the places of an epoch's pairs: each once, or as often as its weight says."""
        order = draws.order(len(self.users))
        if not len(self.totals):
            return order
        # Evenly spaced points give each pair its expected count, rounded up or down.
        return self._at((order + draws.fractions(1)) * (self.totals[-1] / len(order)))

    def any_item(self, users: Tensor, draws: _Draws) -> Tensor:
        """Draw one of each user's items, by weight. A user who has none gets someone else's."""
        first = self.starts[users]
        if len(self.totals):
            low, high = self.totals[first], self.totals[self.starts[users + 1]]
            places = self._at(low.lerp(high, draws.fractions(*users.shape)))
            return self.items[places.clamp(max=self.starts[users + 1] - 1)]  # against rounding
        places = draws.below(self.degrees[users].clamp(min=1), *users.shape)
        return self.items[(first + places).clamp(max=len(self.items) - 1)]

    def _at(self, points: Tensor) -> Tensor:
        """Return the pair under each point, with all the weights laid end to end."""
        return torch.searchsorted(self.totals[1:-1], points.contiguous(), right=True)


class Sampler:
    """Draws batches of pairs.

    A single negative is never one of the user's items. Shared negatives are uniform over all items.
    """

    def __init__(
        self,
        data: TrainingData,
        settings: TrainSettings,
        negatives: int = 0,
        labelled: bool = False,
        items_per_user: int = 1,
        block_size: int = 0,
    ) -> None:
        spec = BatchSpec("labelled" if labelled else "pairs", negatives, items_per_user)
        sampled, fixed = _is_sampled(spec, data), _fixed_rows(spec, settings, data)
        pairs = data.interactions.where(sampled[data.interactions.users])
        self.pairs = _Pairs.of(pairs)
        self.fixed = None if fixed is None else _Pairs.of(fixed)
        self.n_items, self.settings = pairs.n_items, settings
        self.negatives, self.labelled, self.items_per_user = negatives, labelled, items_per_user
        self.block_size = block_size if block_size < settings.batch_size else 0
        self.users = torch.from_numpy(np.flatnonzero(sampled))
        self.rows_per_user = len(pairs) // len(self.users)
        self.steps = steps_an_epoch(spec, settings, data)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        """Yield one epoch's batches, on `device`."""
        self.users, self.pairs = self.users.to(device), self.pairs.to(device)
        self.fixed = self.fixed and self.fixed.to(device)
        draws, labels, more = _Draws(rng, device), None, None
        users, items = self._positives(draws)
        if self.labelled:
            users, items, labels = self._with_label_0_rows(users, items, draws)
        size, shared = self.settings.batch_size, max(self.negatives, 1)
        groups = math.ceil(min(size, len(users)) / shared)
        if self.negatives == 1:
            negatives = self._one_negative(users, draws)[:, None]
        else:
            negatives = draws.below(self.n_items, self.steps * groups, self.negatives)
        if self.items_per_user > 1:
            more = self.pairs.any_item(users[:, None].expand(-1, self.items_per_user - 1), draws)
        for step, step_negatives in enumerate(negatives.split(groups)):
            rows = slice(step * size, (step + 1) * size)
            yield Batch(
                users[rows],
                items[rows],
                step_negatives[: math.ceil(len(users[rows]) / shared)],
                None if labels is None else labels[rows],
                None if more is None else more[rows].T,
                self.block_size,
            )

    def _positives(self, draws: _Draws) -> tuple[Tensor, Tensor]:
        if self.settings.sampler == "per_user":
            order = draws.order(len(self.users) * self.rows_per_user)
            users = self.users[order // self.rows_per_user]
            return users, self.pairs.any_item(users, draws)
        places = self.pairs.one_pass(draws)
        return self.pairs.users[places], self.pairs.items[places]

    def _with_label_0_rows(
        self, users: Tensor, items: Tensor, draws: _Draws
    ) -> tuple[Tensor, Tensor, Tensor]:
        zeros = (users, self._unseen_items(users, draws)) if self.fixed is None else self.fixed
        order = draws.order(len(users) + len(zeros[0]))
        labels = (order < len(users)).long()
        return torch.cat([users, zeros[0]])[order], torch.cat([items, zeros[1]])[order], labels

    def _one_negative(self, users: Tensor, draws: _Draws) -> Tensor:
        """With fixed rows, one of the user's own; a user who has none gets a fresh one."""
        fresh, fixed = self._unseen_items(users, draws), self.fixed
        if fixed is None:
            return fresh
        return torch.where(fixed.degrees[users] > 0, fixed.any_item(users, draws), fresh)

    def _unseen_items(self, users: Tensor, draws: _Draws) -> Tensor:
        """Draw the n-th item that each user lacks, so no draw is ever rejected."""
        pairs, n_items = self.pairs, self.n_items
        nth = draws.below(n_items - pairs.degrees[users], len(users))
        places = torch.arange(len(pairs.users), device=users.device) - pairs.starts[pairs.users]
        lacking_below = pairs.users * n_items + pairs.items - places
        passed = torch.searchsorted(lacking_below, users * n_items + nth, right=True)
        return nth + passed - pairs.starts[users]


class UserSampler:
    """Draws every user once an epoch, against all items."""

    def __init__(self, data: TrainingData, settings: TrainSettings) -> None:
        self.n_users, self.n_items, self.size = data.n_users, data.n_items, settings.batch_size
        self.steps = steps_an_epoch(BatchSpec("users"), settings, data)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        """Yield one epoch's batches, on `device`."""
        items = torch.arange(self.n_items, device=device)
        for users in _Draws(rng, device).order(self.n_users).split(self.size):
            yield Batch(users, items, items.new_empty(0, 0))


def sampler_for(
    spec: BatchSpec, data: TrainingData, settings: TrainSettings
) -> Sampler | UserSampler:
    """Return the sampler that draws the batches of `spec`."""
    if spec.kind == "users":
        return UserSampler(data, settings)
    labelled, block_size = spec.kind == "labelled", spec.block_size(settings.block_size)
    return Sampler(data, settings, spec.negatives, labelled, spec.items_per_user, block_size)
