"""Ways to give a new user a vector from their items, with no retraining."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array


class FoldIn(ABC):
    """A function from a history to a user's vector, as a dataclass that can be stored."""

    @abstractmethod
    def vectors(self, histories: csr_array, items: np.ndarray) -> np.ndarray:
        """Return a float64 vector for each row of `histories`, given the items' vectors."""


@dataclass(frozen=True, eq=False)
class Layers(FoldIn):
    """Sums the history's rows of `inputs`, scaled to unit length, and applies dense layers."""

    inputs: np.ndarray
    steps: tuple[tuple[str, np.ndarray | None], ...] = ()
    """In order, each of ("add", vector), ("multiply", matrix) and ("tanh", None)."""

    def vectors(self, histories: csr_array, items: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(histories.power(2).sum(1, dtype=float)).clip(min=1e-30)
        state = (histories @ self.inputs) / lengths[:, None]
        for step, values in self.steps:
            if values is None:
                state = np.tanh(state)
            else:
                state = state + values if step == "add" else state @ values
        return state


def fit_fold_in(users: np.ndarray, items: np.ndarray, histories: csr_array) -> FoldIn:
    """Fit the linear map that best gives the training users' vectors from their items' vectors."""
    sums = Layers(items).vectors(histories, items)
    mapping = np.linalg.lstsq(sums.T @ sums, sums.T @ users, rcond=1e-6)[0]
    return Layers(items, (("multiply", mapping),))
