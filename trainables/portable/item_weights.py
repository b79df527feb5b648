from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.form import Form, HistoryForm, Users


@dataclass(frozen=True, eq=False)
class ItemWeights(HistoryForm):
    """Scores an item by its `bias` plus the weights that lead to it from the user's items."""

    weights: np.ndarray | csr_array
    """Row j says how much item j speaks for each other item."""
    bias: np.ndarray | None = None

    def scores(self, users: Users) -> np.ndarray:
        sums = self.rows(users) @ self.weights
        dense = sums if isinstance(sums, np.ndarray) else sums.toarray()
        if self.bias is not None:
            dense += self.bias
        return dense.astype(np.float32, copy=False)

    def similarity(self) -> Form:
        return replace(self, bias=None)
