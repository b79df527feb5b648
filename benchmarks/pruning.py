"""Runs a search with no pruning, then replays the pruner over its curves."""

from pathlib import Path
from unittest.mock import patch

import optuna
import typer

from study.commands.study import plan_all, train
from study.execution.resources import Resources
from study.planning.options import Options, parse_recipe
from study.planning.requests import requests_for
from study.results.folder import Results
from study.search.pruning import Pruner, should_prune
from trainables.storage.records import EvaluationProtocol


def main(
    encoder: str,
    loss: str,
    results: Path,
    dataset: str = "lastfm",
    trials: int = 40,
    recipe: str = "fast",
) -> None:
    """Give it a folder of its own: the search that it leaves there was never pruned."""
    folder = Results.at(results)
    options = Options(
        [dataset],
        seeds=1,
        protocol=EvaluationProtocol.VALIDATION_ONLY,
        trials=trials,
        recipe=parse_recipe(recipe),
    )
    (plan,) = plan_all(requests_for("search", [encoder], [loss], options), folder)
    search = plan.rows[0].repeats[0].search
    assert search is not None
    with folder.locked(), patch.object(Pruner, "prune", return_value=False):
        train([plan], folder, Resources(inline=True), lambda path: None)
    summary = search.summary(folder.root)
    assert summary is not None
    ended = [trial for trial in summary.trials if trial.state == "complete"]

    pruner = Pruner(search.method, search.data.train)
    study, kept = optuna.create_study(direction="maximize", pruner=pruner), set()
    for record in ended:
        trial = study.ask()
        trial.set_user_attr("values", record.values)
        if should_prune(trial, record.best_so_far, 0):
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, record.value)
            kept.add(record.number)
    used = sum(len(trial.intermediate_values) for trial in study.trials)
    total = sum(len(record.best_so_far) for record in ended)
    best = sorted(ended, key=lambda record: record.best_so_far[-1])[-3:]
    print(f"{used} of {total} epochs, saving {1 - used / total:.0%}")
    print(f"keeps {sum(record.number in kept for record in best)} of the best three")


if __name__ == "__main__":
    typer.run(main)
