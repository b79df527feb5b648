"""One epoch's batches, drawn at once."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from trainables.batch import Batch
from trainables.data import Ids, Interactions
from trainables.errors import InputError
from trainables.settings import TrainSettings

REVISION = 1


class Sampler:
    """A single negative is never one of the user's items. Shared ones are uniform over all."""

    def __init__(self, pairs: Interactions, settings: TrainSettings, negatives: int) -> None:
        if negatives:
            pairs = pairs.where(pairs.user_degrees[pairs.users] < pairs.n_items)
            if len(pairs) == 0:
                raise InputError("every user has every item, so there is no negative to draw")
        self.pairs, self.settings, self.negatives = pairs, settings, negatives
        self.degrees = pairs.user_degrees
        self.users = np.flatnonzero(self.degrees)
        self.rows_per_user = len(pairs) // len(self.users)
        per_user = settings.sampler == "per_user"
        rows = self.rows_per_user * len(self.users) if per_user else len(pairs)
        self.steps = math.ceil(rows / settings.batch_size)

    def epoch(self, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        users, items = self._positives(rng)
        size, shared = self.settings.batch_size, max(self.negatives, 1)
        groups = math.ceil(min(size, len(users)) / shared)
        if self.negatives == 1:
            negatives = self._unseen_items(users, rng)[:, None]
        else:
            negatives = rng.integers(self.pairs.n_items, size=(self.steps * groups, self.negatives))
        for step_users, step_items, step_negatives in zip(
            torch.from_numpy(users).to(device).split(size),
            torch.from_numpy(items).to(device).split(size),
            torch.from_numpy(negatives).to(device).split(groups),
            strict=True,
        ):
            used = math.ceil(len(step_users) / shared)
            yield Batch(step_users, step_items, step_negatives[:used])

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
