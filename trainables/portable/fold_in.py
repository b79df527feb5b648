"""Gives a new user a vector from their items, with no retraining."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.form import Users
from trainables.portable.recency import recency_of

_DEGREE_POWER = 0.125
"""An item counts for the inverse of this power of its degree. On validation data, plain matrix
factorisation did best near 0 and graph models near 0.25."""
_USERS_FITTED = 50_000


@dataclass(frozen=True, eq=False)
class Layers:
    """A small network: a history, scaled to unit length, times `inputs`, and then `steps`."""

    inputs: np.ndarray
    steps: tuple[tuple[str, np.ndarray | None], ...] = ()
    """Any of ("add", vector), ("multiply", matrix), ("tanh", None) and ("unit", None)."""
    item_weights: np.ndarray | None = None
    """Factors for the rows of `inputs`, so that it can be the items' own table and not a copy."""
    recency: float = 0

    def vectors(self, users: Users) -> np.ndarray:
        """Return a float64 vector for each of these new users."""
        return self.of_rows(users.weighted(self.recency))

    def of_rows(self, rows: csr_array) -> np.ndarray:
        """Return a float64 vector for each row of weights."""
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        weights = rows.data / np.sqrt(np.bincount(owners, rows.data.astype(float) ** 2))[owners]
        if self.item_weights is not None:
            weights = weights * self.item_weights[rows.indices]
        scaled = csr_array((weights.astype(np.float32), rows.indices, rows.indptr), rows.shape)
        state = (scaled @ self.inputs).astype(float)
        for step, values in self.steps:
            if values is None:
                state = np.tanh(state) if step == "tanh" else unit(state)
            else:
                state = state + values if step == "add" else state @ values
        return state


def unit(rows: np.ndarray) -> np.ndarray:
    """Return the rows in float64, scaled to a length of 1 unless they are zero."""
    rows = rows.astype(float, copy=False)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-100)


def fit_fold_in(users: np.ndarray, items: np.ndarray, histories: csr_array) -> Layers:
    """Fit the linear map that best predicts a training user's direction from their items' sum.

    It assumes nothing of how the vectors were learned, so it suits any model and any loss.
    """
    degrees = np.bincount(histories.indices, minlength=len(items))
    weights = (degrees.clip(min=1) ** -_DEGREE_POWER).astype(np.float32)
    active = np.flatnonzero(np.diff(histories.indptr))
    fitted = active[:: len(active) // _USERS_FITTED + 1]
    sums = Layers(items, (("unit", None),), weights).of_rows(histories[fitted])
    gram, targets = sums.T @ sums, users[fitted].astype(float)
    ridge = 1e-6 * len(fitted) / len(gram) * np.eye(len(gram))
    mapping = np.linalg.solve(gram + ridge, sums.T @ unit(targets))
    mapping *= np.linalg.norm(targets, axis=1).mean()
    steps = (("unit", None), ("multiply", mapping.astype(np.float32)))
    return Layers(items, steps, weights, recency_of(histories))
