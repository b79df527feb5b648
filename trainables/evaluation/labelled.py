"""AUC and F1, pooled over labelled rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from trainables.data import LabelledRows
from trainables.encoders.base import Model
from trainables.errors import Diverged

REVISION = 1


@dataclass(frozen=True)
class Predictions:
    """A model's score for each labelled row.

    scikit-learn is imported only where it is used, since that takes a second.
    """

    labels: np.ndarray
    scores: np.ndarray

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, rows: LabelledRows, device: torch.device) -> Self:
        """Score the rows."""
        users = torch.tensor(np.append(rows.positives.users, rows.negatives.users), device=device)
        items = torch.tensor(np.append(rows.positives.items, rows.negatives.items), device=device)
        scores = model.eval().score_rows(users, items).cpu().numpy()
        if np.isnan(scores).any():
            raise Diverged("the model's scores hold NaN")
        labels = np.arange(len(rows)) < len(rows.positives)
        # scikit-learn refuses infinite scores. The largest finite ones keep their order.
        return cls(labels, np.nan_to_num(scores).astype(np.float64))

    def auc(self) -> float:
        """Return the area under the ROC curve. A tie counts half, so equal scores give 0.5."""
        from sklearn.metrics import roc_auc_score

        return min(float(roc_auc_score(self.labels, self.scores)), 1.0)  # rounding may pass 1

    def best_threshold(self) -> float:
        """Return the lowest score that gives the highest F1 as a threshold."""
        from sklearn.metrics import precision_recall_curve

        precision, recall, thresholds = precision_recall_curve(self.labels, self.scores)
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
        is_best = f1[:-1] >= f1.max() - 1e-14  # equal fractions may round apart
        return float(thresholds[is_best][0])

    def f1(self, threshold: float) -> float:
        """Return F1 when a score at or above the threshold predicts 1."""
        from sklearn.metrics import f1_score

        return float(f1_score(self.labels, self.scores >= threshold))

    def metrics(self, threshold: float | None = None) -> dict[str, float]:
        """Return AUC, F1 at `threshold` (by default the best one here), and F1 at a score of 0.

        The last is the papers' rule: a sigmoid of 0.5.
        """
        if threshold is None:
            threshold = self.best_threshold()
        return {"auc": self.auc(), "f1": self.f1(threshold), "f1_fixed": self.f1(0)}
