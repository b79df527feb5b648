"""The three endings of a cell. No other code reads the test data."""

from dataclasses import dataclass, field
from typing import Any

from trainables.data import HeldOut, Split
from trainables.diagnostics import measure_for_figures
from trainables.evaluation import Evaluation, evaluate_fully
from trainables.storage.records import SelectionResult
from trainables.training.trainer import OnEpoch, Trainer


@dataclass(frozen=True)
class Ending:
    """The model that a cell reports, how its epoch was chosen, and its scores."""

    trainer: Trainer
    evaluation: Evaluation
    best_epoch: int
    capped: bool
    measured: dict[str, Any] = field(default_factory=dict)
    """For figures, if there was no select stage to measure."""


def retrain_and_test(
    fresh: Trainer, selected: SelectionResult, split: Split, on_epoch: OnEpoch
) -> Ending:
    """Ranking: train anew on training and validation pairs for the chosen epochs, then test."""
    fresh.train(selected.best_epoch, on_epoch)
    return Ending(fresh, _score(fresh, split.test), selected.best_epoch, selected.capped)


def test_selected(
    trained: Trainer, selected: SelectionResult, validation: HeldOut, scored: HeldOut
) -> Ending:
    """Labelled: score the select stage's own model, with F1's threshold from validation.

    `scored` is the test rows or, for a validation-only cell, the validation rows again.
    """
    evaluation = _score(trained, scored, threshold_from=validation)
    return Ending(trained, evaluation, selected.best_epoch, selected.capped)


def choose_on_test(fresh: Trainer, split: Split, metric: str, on_epoch: OnEpoch) -> Ending:
    """The papers' protocol: score the test data after every epoch, and report the best epoch."""
    best = fresh.train_until_best(split.test, on_epoch, metric)
    evaluation = _score(fresh, split.test)
    measured = measure_for_figures(fresh, split.test)
    return Ending(fresh, evaluation, best.best_epoch, best.capped, measured)


def _score(
    trainer: Trainer, held_out: HeldOut, threshold_from: HeldOut | None = None
) -> Evaluation:
    """Score a model, leaving the pairs that it trained on out of each user's list."""
    seen = trainer.data.interactions
    return evaluate_fully(trainer.ranker, seen, held_out, trainer.device, threshold_from)
