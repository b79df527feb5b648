from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.form import Form, Users
from trainables.portable.ranking import Candidates
from trainables.portable.vectors import DotProducts


def apply_factors(scores: Any, factors: Any) -> Any:
    """Multiply the positive scores by their items' factors and divide the negative ones, in place.

    So a larger factor never lowers an item. It takes NumPy's arrays or torch's tensors.
    """
    positive = scores.clip(min=0)
    scores -= positive
    scores /= factors
    positive *= factors
    scores += positive
    return scores


@dataclass(frozen=True, eq=False)
class ItemFactors(Form):
    """Another form's scores, with a factor for each item."""

    inner: Form
    factors: np.ndarray

    def scores(self, users: Users) -> np.ndarray:
        return apply_factors(self.inner.scores(users), self.factors)

    def candidates(self, users: Users, hidden: csr_array, top: int) -> Candidates:
        """Take the shortcut of dot products, which holds if the best scores are positive."""
        if isinstance(self.inner, DotProducts):
            rows, items, scores = self.inner.candidates(users, hidden, top, self.factors)
            if (scores > 0).all():
                return Candidates(rows, items, apply_factors(scores, self.factors[items]))
        return super().candidates(users, hidden, top)

    def similarity(self) -> Form | None:
        return self.inner.similarity()
