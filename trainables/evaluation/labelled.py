"""AUC and F1, pooled over labelled rows, and Recall@K of their positives by full ranking."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from trainables.data import Ids, LabelledRows
from trainables.encoders.base import Model
from trainables.errors import Diverged
from trainables.evaluation import ranking

REVISION = 1
CUTOFFS = (5, 10, 20, 50, 100)
_RECALLS = tuple(f"recall_at_{k}" for k in CUTOFFS)
METRICS = ("auc", "f1", "f1_fixed", *_RECALLS)


@dataclass(frozen=True)
class Predictions:
    """The distinct scores, ascending, and how many rows of each label have each."""

    scores: np.ndarray
    ones: Ids
    zeros: Ids

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, rows: LabelledRows, device: torch.device) -> Self:
        users = torch.tensor(np.append(rows.positives.users, rows.negatives.users), device=device)
        items = torch.tensor(np.append(rows.positives.items, rows.negatives.items), device=device)
        scores = model.eval().score_rows(users, items).cpu().numpy()
        if np.isnan(scores).any():
            raise Diverged("the model's scores hold NaN")
        distinct, places = np.unique(scores, return_inverse=True)
        parts = np.split(places, [len(rows.positives)])
        return cls(distinct, *(np.bincount(part, minlength=len(distinct)) for part in parts))

    def auc(self) -> float:
        """A tie counts half, so equal scores give 0.5."""
        beaten = self.zeros.cumsum() - self.zeros / 2
        return float(self.ones @ beaten / self.ones.sum() / self.zeros.sum())

    def _f1_from_each_score(self) -> np.ndarray:
        hits, false = self.ones[::-1].cumsum()[::-1], self.zeros[::-1].cumsum()[::-1]
        return np.append(2 * hits / (hits + false + self.ones.sum()), 0)

    def best_threshold(self) -> float:
        return float(self.scores[self._f1_from_each_score().argmax()])

    def f1(self, threshold: float) -> float:
        """A score at or above the threshold predicts 1."""
        return float(self._f1_from_each_score()[np.searchsorted(self.scores, threshold)])

    def metrics(self, threshold: float | None = None) -> dict[str, float]:
        """`f1_fixed` is the papers' rule: a sigmoid of 0.5, which is a score of 0."""
        threshold = self.best_threshold() if threshold is None else threshold
        return {"auc": self.auc(), "f1": self.f1(threshold), "f1_fixed": self.f1(0)}


def evaluate(
    model: Model,
    lists: ranking.Lists,
    chosen_on: LabelledRows,
    held_out: LabelledRows,
    device: torch.device,
) -> dict[str, float]:
    """Every metric of `held_out`, with F1's threshold from `chosen_on`."""
    threshold = Predictions.of(model, chosen_on, device).best_threshold()
    ranked = lists.metrics(CUTOFFS)
    recalls = {name: ranked[name] for name in _RECALLS}
    return Predictions.of(model, held_out, device).metrics(threshold) | recalls
