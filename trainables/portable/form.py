"""What every form of model can do, and the users that it is asked about."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from trainables.portable import recency
from trainables.portable.ranking import Candidates, hide, shortlist


@dataclass(frozen=True, eq=False)
class Users:
    """A block of users. Either the model trained on all of them, or on none."""

    seen: csr_array
    """A row for each user, with a 1 for each of their items, sorted by item."""
    numbers: np.ndarray | None = None
    """Their numbers in the training data, or None if they are new."""
    ages: csr_array | None = None
    """For new users whose items have an order, `seen` with each item's age in its history."""

    def __len__(self) -> int:
        return self.seen.shape[0]

    def where(self, keep: np.ndarray) -> "Users":
        """Return the users that `keep` marks."""
        numbers, ages = (None if each is None else each[keep] for each in (self.numbers, self.ages))
        return Users(self.seen[keep], numbers, ages)

    def weighted(self, rate: float) -> csr_array:
        """Return their items, with the later ones counting for more at this rate of recency."""
        return self.seen if self.ages is None or not rate else recency.weighted(self.ages, rate)


class Form(ABC):
    """A trained model as a frozen dataclass, which `files.py` can store.

    A field is an array, a `csr_array`, a JSON scalar, another such dataclass, or a tuple of those.
    """

    @abstractmethod
    def scores(self, users: Users) -> np.ndarray:
        """Return a new float32 array of these users' scores for every item, in C order.

        A score must not depend on who else is in the block, or on the linear algebra library.
        So a dense product is taken in float64, and then rounded.
        """

    def candidates(self, users: Users, hidden: csr_array, top: int) -> Candidates:
        """Return at least each user's `top` best items that are not `hidden`, with their scores."""
        return shortlist(hide(self.scores(users), hidden), top)

    def similarity(self) -> "Form | None":
        """Return the form that scores an item's neighbours, given a new user with that one item.

        It is None if the model does not relate items to each other.
        """
        return self


@dataclass(frozen=True, eq=False)
class HistoryForm(Form):
    """Scores any user from their items alone."""

    histories: csr_array
    """The training matrix, users by items, with any recency weights."""

    def rows(self, users: Users) -> csr_array:
        """Return known users' training rows, or new users' items with weights like those."""
        if users.numbers is None:
            return users.weighted(self._recency)
        return self.histories[users.numbers]

    @cached_property
    def _recency(self) -> float:
        return recency.recency_of(self.histories)
