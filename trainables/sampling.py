"""One epoch's batches, drawn at once."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from trainables.batch import Batch
from trainables.data import Ids, Interactions, TrainingData
from trainables.errors import InputError
from trainables.losses import Loss
from trainables.settings import TrainSettings

REVISION = 1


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
        self.fixed = _fixed_rows(data, settings, negatives) if negatives or labelled else None
        if negatives or labelled:
            pairs = pairs.where(pairs.user_degrees[pairs.users] < pairs.n_items)
            if len(pairs) == 0:
                raise InputError("every user has every item, so there is no negative to draw")
        self.pairs, self.settings = pairs, settings
        self.negatives, self.labelled, self.items_per_user = negatives, labelled, items_per_user
        self.degrees = pairs.user_degrees
        self.users = np.flatnonzero(self.degrees)
        self.rows_per_user = len(pairs) // len(self.users)
        per_user = settings.sampler == "per_user"
        rows = self.rows_per_user * len(self.users) if per_user else len(pairs)
        if labelled:
            rows += rows if self.fixed is None else len(self.fixed)
        self.steps = math.ceil(rows / settings.batch_size)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        users, items = self._positives(rng)
        labels = None
        if self.labelled:
            users, items, labels = self._with_label_0_rows(users, items, rng)
        size, shared = self.settings.batch_size, max(self.negatives, 1)
        groups = math.ceil(min(size, len(users)) / shared)
        if self.negatives == 1:
            negatives = self._one_negative(users, rng)[:, None]
        else:
            negatives = rng.integers(self.pairs.n_items, size=(self.steps * groups, self.negatives))

        def cut(array: Ids, length: int = size) -> tuple[torch.Tensor, ...]:
            return torch.from_numpy(array).to(device).split(length)

        more = self._more_items(users, rng) if self.items_per_user > 1 else None
        for step_users, step_items, step_negatives, step_labels, step_more in zip(
            cut(users),
            cut(items),
            cut(negatives, groups),
            [None] * self.steps if labels is None else cut(labels),
            [None] * self.steps if more is None else [part.T for part in cut(more)],
            strict=True,
        ):
            used = math.ceil(len(step_users) / shared)
            yield Batch(step_users, step_items, step_negatives[:used], step_labels, step_more)

    def _more_items(self, users: Ids, rng: np.random.Generator) -> Ids:
        """Drawn with replacement."""
        places = rng.integers(self.degrees[users, None], size=(len(users), self.items_per_user - 1))
        return self.pairs.items[self.pairs.starts[users, None] + places]

    def _with_label_0_rows(
        self, users: Ids, items: Ids, rng: np.random.Generator
    ) -> tuple[Ids, Ids, Ids]:
        fixed = self.fixed
        zeros = (
            (users, self._unseen_items(users, rng)) if fixed is None else (fixed.users, fixed.items)
        )
        order = rng.permutation(len(users) + len(zeros[0]))
        labels = (order < len(users)).astype(np.int64)
        return np.append(users, zeros[0])[order], np.append(items, zeros[1])[order], labels

    def _one_negative(self, users: Ids, rng: np.random.Generator) -> Ids:
        """With fixed rows, one of the user's own; a user who has none gets a fresh one."""
        items = self._unseen_items(users, rng)
        if self.fixed is not None:
            counts = self.fixed.user_degrees[users]
            have = counts > 0
            items[have] = self.fixed.items[
                self.fixed.starts[users[have]] + rng.integers(counts[have])
            ]
        return items

    def _positives(self, rng: np.random.Generator) -> tuple[Ids, Ids]:
        if self.settings.sampler == "per_user":
            users = rng.permutation(np.repeat(self.users, self.rows_per_user))
            rows = self.pairs.starts[users] + rng.integers(self.degrees[users])
        else:
            rows = rng.permutation(len(self.pairs))
        return self.pairs.users[rows], self.pairs.items[rows]

    def _unseen_items(self, users: Ids, rng: np.random.Generator) -> Ids:
        """Draw the n-th item that each user lacks, so no draw is ever rejected."""
        pairs = self.pairs
        nth = rng.integers(pairs.n_items - self.degrees[users])
        lacking_below = pairs.items - (np.arange(len(pairs)) - pairs.starts[pairs.users])
        passed = np.searchsorted(
            pairs.users * pairs.n_items + lacking_below, users * pairs.n_items + nth, "right"
        )
        return nth + passed - pairs.starts[users]


class UserSampler:
    """Every user once an epoch, against all items."""

    def __init__(self, data: TrainingData, settings: TrainSettings) -> None:
        self.n_users, self.n_items, self.size = data.n_users, data.n_items, settings.batch_size
        self.steps = math.ceil(self.n_users / self.size)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        items = torch.arange(self.n_items, device=device)
        for users in torch.from_numpy(rng.permutation(self.n_users)).to(device).split(self.size):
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
