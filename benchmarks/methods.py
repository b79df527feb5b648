"""Each method's score, CPU seconds and peak memory, on one thread and with its stored settings.

It scores the validation pairs, so that settings may be chosen by it. With `--test` it fits a model
that has no epochs to all training pairs, and scores the test pairs.
"""

import time
from collections.abc import Mapping
from typing import Annotated, Any

import torch
import typer

from search_spaces.schema.settings import Recipe
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import split_for_ranking
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.requests import requests_for_methods
from trainables.data import HeldOut, TrainingData
from trainables.host.device import CPU
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer


def planned(name: str, dataset: Dataset, recipe: Recipe, settings: Mapping[str, Any]) -> Method:
    """Return the method with the settings that a study gives it on this dataset."""
    options = Options([dataset.name], settings=dict(settings), recipe=recipe, seeds=1)
    (request,) = requests_for_methods([name], options)
    (repeat,) = Planner(dataset).plan(request).wanted()
    return repeat.untuned.method


def measure(method: Method, data: TrainingData, held_out: HeldOut) -> str:
    """Train and score a method, and describe the outcome. Its time includes all scoring."""
    forget_peak_memory()
    started = time.process_time()
    trainer = Trainer(method, data, 0, Stage.SELECT, CPU)
    built = time.process_time()
    best = trainer.train_until_best(held_out, lambda history: None)
    return (
        f"{method.name}: Recall@20 {best.metrics['recall_at_20']:.4f}, "
        f"NDCG@20 {best.metrics['ndcg_at_20']:.4f}, "
        f"epoch {best.best_epoch} of {len(best.history)}, "
        f"fit {built - started:.1f} s, then {time.process_time() - built:.1f} s, "
        f"{peak_memory_mb():.0f} MB"
    )


def main(
    dataset: str,
    methods: list[str],
    recipe: Annotated[Recipe, typer.Option()] = "fast",
    test: bool = False,
) -> None:
    """Measure each of the methods on one dataset."""
    loaded = load_dataset(dataset)
    split = split_for_ranking(loaded, 0)
    for name in methods:
        method = planned(name, loaded, recipe, {})
        if not test:
            print(measure(method, split.selection.train, split.selection.validation), flush=True)
        elif method.has_epochs:
            raise typer.BadParameter(f"{name} has epochs, which must not be chosen on test pairs")
        else:
            print(measure(method, split.all_training, split.test), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tuned_for_training():
        typer.run(main)
