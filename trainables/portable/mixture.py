from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.form import Form, Users


def standardise(scores: np.ndarray, seen: csr_array) -> np.ndarray:
    """Shift and scale each row in place, so that its mean is 0 and its best unseen item has 1.

    Methods score on different scales, and some on a scale that grows with the user's history.
    """
    scores -= scores.mean(1, float, keepdims=True).astype(scores.dtype)
    pairs = np.repeat(np.arange(len(scores)), np.diff(seen.indptr)), seen.indices
    scores[pairs] = 0
    best = scores.max(1, keepdims=True)
    scores /= np.where(best > 0, best, 1)
    return scores


def mix(scores: Iterable[np.ndarray], weights: Iterable[float], seen: csr_array) -> np.ndarray:
    """Return the weighted sum of the members' standardised scores, which it overwrites."""
    total = np.zeros(seen.shape, np.float32)
    for own, weight in zip(scores, weights, strict=True):
        own = standardise(own, seen)
        own *= weight
        total += own
    return total


@dataclass(frozen=True, eq=False)
class Mixture(Form):
    """A weighted sum of other forms' standardised scores."""

    members: tuple[Form, ...]
    weights: tuple[float, ...]

    def scores(self, users: Users) -> np.ndarray:
        return mix((member.scores(users) for member in self.members), self.weights, users.seen)

    def similarity(self) -> Form | None:
        pairs = zip(self.members, self.weights, strict=True)
        related = [(form, weight) for member, weight in pairs if (form := member.similarity())]
        return Mixture(*zip(*related, strict=True)) if related else None
