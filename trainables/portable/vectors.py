from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.fold_in import Layers, fit_fold_in, unit
from trainables.portable.form import Form, Users
from trainables.portable.ranking import Candidates, hide, shortlist

_PAIRS_AT_ONCE = 2048
_UNDERFLOW = 1e-36


@dataclass(frozen=True, eq=False)
class DotProducts(Form):
    """Scores a pair by the dot product of the user's vector and the item's, both float32."""

    users: np.ndarray
    items: np.ndarray
    fold_in: Layers
    """Gives a new user a vector."""

    @classmethod
    def of(cls, users: np.ndarray, items: np.ndarray, histories: csr_array) -> Self:
        """Take any vectors, and fit a fold-in to them and to the training matrix."""
        users, items = (np.ascontiguousarray(rows, np.float32) for rows in (users, items))
        return cls(users, items, fit_fold_in(users, items, histories))

    def scores(self, users: Users) -> np.ndarray:
        return (self._vectors(users).astype(float) @ self._precise_items.T).astype(np.float32)

    def candidates(
        self, users: Users, hidden: csr_array, top: int, factors: np.ndarray | None = None
    ) -> Candidates:
        """Shortlist by a float32 product, with room for its rounding, and then score precisely.

        With positive `factors` the shortlist goes by score times factor. The scores stay plain.
        """
        vectors = self._vectors(users)
        rough = vectors @ self.items.T
        slack = self._error_a_unit * np.linalg.norm(vectors.astype(float), axis=1) + _UNDERFLOW
        if factors is not None:
            rough *= factors
            slack *= factors.max()
        rows, items, scores = shortlist(hide(rough, hidden), top, slack)
        for first in range(0, len(rows), _PAIRS_AT_ONCE):
            part = slice(first, first + _PAIRS_AT_ONCE)
            pairs = vectors[rows[part]], self.items[items[part]]
            scores[part] = np.einsum("nd,nd->n", *pairs, dtype=float)
        return Candidates(rows, items, scores)

    def similarity(self) -> Form:
        """Compare items by the cosine of their vectors."""
        units = unit(self.items).astype(np.float32)
        return DotProducts(self.users, units, Layers(units))

    def _vectors(self, users: Users) -> np.ndarray:
        if users.numbers is not None:
            return self.users[users.numbers]
        return self.fold_in.vectors(users).astype(np.float32)

    @cached_property
    def _precise_items(self) -> np.ndarray:
        return self.items.astype(float)

    @cached_property
    def _error_a_unit(self) -> float:
        """The most that rounding can move the gap between two scores of a unit-length user."""
        longest = np.einsum("nd,nd->n", self.items, self.items).max() ** 0.5
        return float((self.items.shape[1] + 4) * np.finfo(np.float32).eps * longest)
