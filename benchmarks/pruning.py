"""Runs a search with no pruning, then replays the pruner over its curves."""

from pathlib import Path
from unittest.mock import patch

import optuna
import typer

from study.commands import study as runner
from study.planning.options import Options, Resources
from study.planning.requests import requests_for
from study.results.folder import Results
from study.search.pruning import pruner, should_prune


def main(encoder: str, loss: str, results: Path, dataset: str = "lastfm", trials: int = 40) -> None:
    """Give it a folder of its own: the search that it leaves there was never pruned."""
    folder = Results.at(results)
    options = Options([dataset], seeds=1, protocol="validation-only", trials=trials)
    (plan,) = runner.plan_all(requests_for("search", [encoder], [loss], options), folder)
    search = plan.rows[0].repeats[0].search
    assert search is not None
    never = optuna.pruners.NopPruner()
    with folder.locked(), patch("study.search.journal.pruner", return_value=never):
        runner.train([plan], folder, Resources(inline=True), lambda path: None)
    ended = search.summary(folder.root)["trials"]
    curves = [trial["best_so_far"] for trial in ended if trial["state"] == "complete"]

    halving = pruner(search.method, search.data.train.interactions)
    study, kept = optuna.create_study(direction="maximize", pruner=halving), []
    for curve in curves:
        trial = study.ask()
        kept.append(not should_prune(trial, curve, 0))
        study.tell(trial, curve[-1])
    used, total = sum(len(t.intermediate_values) for t in study.trials), sum(map(len, curves))
    best = sorted(range(len(curves)), key=lambda number: -curves[number][-1])[:3]
    print(f"{used} of {total} epochs, saving {1 - used / total:.0%}")
    print(f"keeps {sum(kept[number] for number in best)} of the best three")


if __name__ == "__main__":
    typer.run(main)
