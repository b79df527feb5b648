from dataclasses import dataclass
from typing import Any

import numpy as np

from trainables.portable.form import Form, Users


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

    def similarity(self) -> Form | None:
        return self.inner.similarity()
