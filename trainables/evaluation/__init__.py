"""Scores a prepared model against held-out data, in the way that the data's kind calls for."""

from collections.abc import Mapping

import torch

from trainables.data import HeldOut, Interactions, LabelledRows, Task
from trainables.encoders.base import Model
from trainables.evaluation import labelled, ranking

METRICS: dict[Task, tuple[str, ...]] = {"ranking": ranking.METRICS, "labelled": labelled.METRICS}
CUTOFFS: dict[Task, tuple[int, ...]] = {"ranking": ranking.CUTOFFS, "labelled": labelled.CUTOFFS}
REVISIONS: dict[Task, int] = {"ranking": ranking.REVISION, "labelled": labelled.REVISION}
SELECTION_METRICS: dict[Task, str] = {"ranking": "recall_at_20", "labelled": "auc"}


def evaluate(
    model: Model, seen: Interactions, held_out: HeldOut, device: torch.device
) -> dict[str, float]:
    """What is measured after each epoch."""
    if isinstance(held_out, LabelledRows):
        return labelled.Predictions.of(model, held_out, device).metrics()
    return ranking.evaluate(model, seen, held_out, device)


def selection_score(metrics: Mapping[str, float]) -> float:
    return metrics[SELECTION_METRICS["labelled" if "auc" in metrics else "ranking"]]
