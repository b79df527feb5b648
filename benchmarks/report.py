"""Redraws a study of many Yelp2018-sized cells with ten metrics, groups and tests.

The cells are simulated, since a report's cost depends on their sizes and not on their scores.
"""

import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from study.results.folder import Results
from trainables.storage.folder import Folder

USERS, ITEMS, PAIRS, SEEDS = 31_668, 38_048, 1_561_406, 5
METRICS = ["recall", "ndcg", "precision", "hit", "mrr", "map"]
METRICS += ["coverage", "novelty", "popularity", "gini"]


def write_study(root: Path, cells: int) -> None:
    """Plan a study with one row for each five cells, and store a simulated result for each cell."""
    from study.datasets.dataset import Dataset
    from study.planning.options import Options
    from study.planning.plan import Planner
    from study.planning.plan_record import plan_record
    from study.planning.requests import requests_for
    from study.results.plans import save_plan
    from trainables.data import Interactions
    from trainables.host.device import CPU
    from trainables.host.provenance import provenance
    from trainables.storage.records import CellResult

    rng = np.random.default_rng(0)
    users, items = (_skewed(count, PAIRS + 9000, rng) for count in (USERS, ITEMS))
    pairs = Interactions.from_pairs(users, items, USERS, ITEMS)
    user_ids, item_ids = (list(map(str, range(count))) for count in (USERS, ITEMS))
    dataset = Dataset("simulated", pairs, user_ids, item_ids)
    rows = [
        f'{{method="MF+BPR", label="M{n}", set.encoder.dim={n + 1}}}' for n in range(cells // 5)
    ]
    file = root.parent / "many.toml"
    file.write_text(
        f"methods = [{', '.join(rows)}]\n"
        'claim = [{text = "M1 wins", beats.M1 = ["M0"], over = "users"}]'
    )
    metrics = [f"{name}_at_20" for name in METRICS]
    options = Options(seeds=SEEDS, metrics=metrics, figures=["groups"])
    plan = Planner(dataset).plan(*requests_for(str(file), [], [], options))
    first_row = {each.seed: each.untuned.folder(root) for each in plan.rows[0].repeats}
    with Results(root).locked():
        for repeat in plan.wanted():
            cell, source = repeat.untuned, first_row[repeat.seed]
            if (folder := cell.folder(root)) == source:
                _simulate(folder, repeat.load_split(), rng)
            else:
                shutil.copytree(source.path, folder.path)
            ranks = folder.ranks()
            listed = ranks["test"].ranks
            listed[rng.random(len(listed)) < 0.05] = 0  # so that the rows differ
            folder.record_ranks(ranks)
            fields: dict[str, Any] = {
                part: ranks[part].scores(cell.identity["metrics"]) for part in ranks
            }
            fields |= {"best_epoch": 1, "capped": False, "learned": {}, "timings": {}}
            fields |= {"peak_memory_mb": 0, "finished": time.time(), **provenance(CPU)}
            folder.finish(CellResult(**dict(cell.first_record()), **fields))
        save_plan(Results(root), plan_record(plan, root))


def _skewed(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    weights = rng.lognormal(size=count) + 0.5
    return rng.choice(count, size, p=weights / weights.sum())


def _simulate(folder: Folder, split: Any, rng: np.random.Generator) -> None:
    """Store random lists, and ranks that put a third of the pairs in the top 200."""
    from trainables.evaluation.ranking import Lists
    from trainables.metrics import Ranks

    def ranks(pairs: Any) -> Ranks:
        places = rng.integers(1, 201, len(pairs)) * (rng.random(len(pairs)) < 1 / 3)
        return Ranks(places.astype(np.uint8), pairs.user_degrees)

    users = np.flatnonzero(split.test.user_degrees)
    top = rng.integers(ITEMS, size=(len(users), 100))
    folder.record_lists(Lists(split.all_training.interactions, split.test, users, top).top_lists())
    folder.record_ranks(
        {"validation": ranks(split.selection.validation), "test": ranks(split.test)}
    )


def redraw(root: Path) -> tuple[float, float]:
    """Run `report`, and return the CPU seconds and peak MB of this process, imports included."""
    from study.run import main

    with (root.parent / "output.txt").open("w") as sys.stdout:
        assert main(["report", "--results", str(root)]) == 0
    sys.stdout = sys.__stdout__
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1024**2 if sys.platform == "darwin" else 1024
    )


def mirror(root: Path) -> None:
    """Copy the cells into MLflow, as the study's own command would have."""
    from study.commands.report import studies_in_mlflow

    studies_in_mlflow(Results(root))


def _in_a_new_process(function: Any, *arguments: Any) -> Any:
    """Unlike `timing.alone`, this does not import torch there, as a report never does."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(cells: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    """Print the time and memory of `report` for each number of cells."""
    for count in cells or [25, 50, 100]:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "results")
            _in_a_new_process(write_study, root, count)
            _in_a_new_process(mirror, root)
            seconds, megabytes = _in_a_new_process(redraw, root)
        print(f"{count} cells: {seconds:.1f} CPU seconds, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    typer.run(main)
