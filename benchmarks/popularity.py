"""Checks quickly that methods beat Popularity with their default settings.

A method trains on the selection pairs until it is well ahead on validation, or stops by itself.
That model is then scored once on the test pairs. Both scores come from a sample of the users.
"""

import time
from contextlib import suppress

import torch
import typer

from benchmarks.methods import planned
from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from trainables.cell.select import _watched
from trainables.host.device import CPU
from trainables.host.runtime import tuned_for_training
from trainables.storage.records import Epoch
from trainables.training.trainer import Stage, Trainer

_USERS, _METRIC, _LEAD = 2000, "recall_at_20", 1.5


class _WellAhead(Exception):
    pass


def main(dataset: str, methods: list[str]) -> None:
    """Print the validation and test Recall@20 of Popularity, and then of each method."""
    loaded = load_dataset(dataset)
    split = split_for_ranking(loaded, 0)
    validation, test = (_watched(part, _USERS) for part in (split.selection.validation, split.test))
    bar = 0.0

    def stop_if_ahead(history: list[Epoch]) -> None:
        if history[-1].metrics[_METRIC] > bar:
            raise _WellAhead

    for name in ["Popularity", *methods]:
        started, method = time.process_time(), planned(name, loaded, "fast", {})
        trainer = Trainer(method, split.selection.train, 0, Stage.SELECT, CPU)
        with suppress(_WellAhead):
            trainer.train_until_best(validation, stop_if_ahead)
        scores = [trainer.score(part)[_METRIC] for part in (validation, test)]
        bar = bar or _LEAD * scores[0]
        print(
            f"{name}: validation {scores[0]:.4f}, test {scores[1]:.4f}, "
            f"{len(trainer.history)} epochs, {time.process_time() - started:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tuned_for_training():
        typer.run(main)
