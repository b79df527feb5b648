"""Scores a trained model against held-out data, in the way that the data's task calls for."""

from dataclasses import dataclass

import torch

from trainables.data import HeldOut, Interactions, LabelledRows, Task
from trainables.encoders.base import Model
from trainables.evaluation import labelled, ranking
from trainables.metrics import STORED, Ranks
from trainables.metrics.lists import TopLists

REVISIONS: dict[Task, int] = {"ranking": ranking.REVISION, "labelled": labelled.REVISION}


@dataclass(frozen=True)
class Evaluation:
    """All that is kept of one model on one part of the data."""

    metrics: dict[str, float]
    ranks: Ranks
    lists: TopLists
    reach: dict[str, float]


def task_of(held_out: HeldOut) -> Task:
    """Return the task that this kind of held-out data sets."""
    return "labelled" if isinstance(held_out, LabelledRows) else "ranking"


def evaluate(
    model: Model,
    seen: Interactions,
    held_out: HeldOut,
    device: torch.device,
    also: str | None = None,
) -> dict[str, float]:
    """Return the scores that are measured after each epoch, and `also` that ranking metric."""
    if isinstance(held_out, LabelledRows):
        return labelled.Predictions.of(model, held_out, device).metrics()
    return ranking.evaluate(model, seen, held_out, device, also)


def evaluate_fully(
    model: Model,
    seen: Interactions,
    held_out: HeldOut,
    device: torch.device,
    threshold_from: HeldOut | None = None,
) -> Evaluation:
    """Score a final model, with the rank of each held-out pair.

    For labelled data, F1's threshold is the best one on `threshold_from`, or else on `held_out`.
    """
    metrics = {}
    if isinstance(held_out, LabelledRows):
        threshold = None
        if isinstance(threshold_from, LabelledRows):
            threshold = labelled.Predictions.of(model, threshold_from, device).best_threshold()
        metrics = labelled.Predictions.of(model, held_out, device).metrics(threshold)
    relevant = held_out.positives if isinstance(held_out, LabelledRows) else held_out
    lists = ranking.Lists.of(model, seen, relevant, device)
    ranks = lists.ranks()
    metrics |= ranks.scores(STORED[task_of(held_out)])
    return Evaluation(metrics, ranks, lists.top_lists(), lists.reach())
