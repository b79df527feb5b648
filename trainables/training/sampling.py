"""One epoch's batches, drawn at once on the device that trains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch
from trainables.data import Interactions, TrainingData
from trainables.errors import InputError
from trainables.losses import Loss
from trainables.settings import TrainSettings

REVISION = 1


@dataclass(frozen=True)
class _Draws:
    """The host draws from `rng`, and any other device from its own generator."""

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


class _Pairs(NamedTuple):
    """`Interactions` as tensors."""

    users: Tensor
    items: Tensor
    starts: Tensor
    degrees: Tensor

    @classmethod
    def of(cls, pairs: Interactions) -> "_Pairs":
        return cls(*map(torch.tensor, (pairs.users, pairs.items, pairs.starts, pairs.user_degrees)))

    def to(self, device: torch.device) -> "_Pairs":
        return _Pairs(*(tensor.to(device) for tensor in self))

    def any_item(self, users: Tensor, draws: _Draws) -> Tensor:
        """A user who has none gets someone else's."""
        places = draws.below(self.degrees[users].clamp(min=1), *users.shape)
        return self.items[(self.starts[users] + places).clamp(max=len(self.items) - 1)]


class Sampler:
    """A single negative is never one of the user's items. Shared ones are uniform over all."""

    def __init__(
        self,
        data: TrainingData,
        settings: TrainSettings,
        negatives: int = 0,
        labelled: bool = False,
        items_per_user: int = 1,
    ) -> None:
        pairs = data.interactions
        fixed = _fixed_rows(data, settings, negatives) if negatives or labelled else None
        if negatives or labelled:
            pairs = pairs.where(pairs.user_degrees[pairs.users] < pairs.n_items)
            if len(pairs) == 0:
                raise InputError("every user has every item, so there is no negative to draw")
        self.pairs, self.fixed = _Pairs.of(pairs), None if fixed is None else _Pairs.of(fixed)
        self.n_items, self.settings = pairs.n_items, settings
        self.negatives, self.labelled, self.items_per_user = negatives, labelled, items_per_user
        self.users = torch.from_numpy(np.flatnonzero(pairs.user_degrees))
        self.rows_per_user = len(pairs) // len(self.users)
        per_user = settings.sampler == "per_user"
        rows = self.rows_per_user * len(self.users) if per_user else len(pairs)
        if labelled:
            rows += rows if fixed is None else len(fixed)
        self.steps = math.ceil(rows / settings.batch_size)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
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
            )

    def _positives(self, draws: _Draws) -> tuple[Tensor, Tensor]:
        if self.settings.sampler == "per_user":
            order = draws.order(len(self.users) * self.rows_per_user)
            users = self.users[order // self.rows_per_user]
            return users, self.pairs.any_item(users, draws)
        order = draws.order(len(self.pairs.users))
        return self.pairs.users[order], self.pairs.items[order]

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
    """Every user once an epoch, against all items."""

    def __init__(self, data: TrainingData, settings: TrainSettings) -> None:
        self.n_users, self.n_items, self.size = data.n_users, data.n_items, settings.batch_size
        self.steps = math.ceil(self.n_users / self.size)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        items = torch.arange(self.n_items, device=device)
        for users in _Draws(rng, device).order(self.n_users).split(self.size):
            yield Batch(users, items, items.new_empty(0, 0))


def sampler_for(loss: Loss, data: TrainingData, settings: TrainSettings) -> Sampler | UserSampler:
    if loss.batch_kind == "users":
        return UserSampler(data, settings)
    labelled = loss.batch_kind == "labelled"
    return Sampler(data, settings, loss.negatives, labelled, loss.items_per_user)


def _fixed_rows(data: TrainingData, settings: TrainSettings, negatives: int) -> Interactions | None:
    if settings.negative_rows == "fresh":
        return None
    if not data.negatives or negatives > 1:
        raise InputError("train.negative_rows=fixed needs label-0 rows, and one negative a pair")
    return data.negatives
