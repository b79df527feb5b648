"""The speed of an export and of `recommend`'s lists, and whether the two agree."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.timing import median_seconds
from search_spaces.schema.study import parse_method
from study import api
from study.datasets.dataset import Dataset
from study.recommend import outputs
from study.recommend.export import write_export
from study.serving import load_model
from trainables.data import Interactions, TrainingData
from trainables.evaluation.top_lists import recommend
from trainables.host.device import CPU, using_threads
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

app = typer.Typer(add_completion=False)
TOP = 20
SERVE = """
import json, sys
from study.serving import load_model
model = load_model(sys.argv[1])
print(json.dumps([model.recommend(user) for user in json.load(sys.stdin)]))
"""


def _export(trainer: Trainer, dataset: Dataset, folder: str) -> None:
    ids = outputs.logged_users(dataset), dataset.item_ids
    write_export(Path(folder), outputs.recommender(trainer, dataset), *ids, {"method": ""})


def _cpu_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


@app.command()
def one(users: int = 100_000, items: int = 100_000, dim: int = 64, trend: float = 0) -> None:
    """Load a vector model, and time one list beside a bare product and top-k."""
    rng = np.random.default_rng(0)
    drawn = rng.integers(users, size=30 * users), rng.integers(items, size=30 * users)
    pairs = Interactions.from_pairs(*drawn, users, items)
    dataset = Dataset("generated", pairs, [*map(str, range(users))], [*map(str, range(items))])
    method = Method("MF", "BPR", {"encoder.dim": dim, "time.trend": trend})
    data = TrainingData(pairs, ages=rng.random(len(pairs), np.float32))
    trainer = Trainer(method, data, 0, Stage.FINAL, CPU)
    with tempfile.TemporaryDirectory() as folder:
        _export(trainer, dataset, folder)
        model, seconds = _cpu_seconds(partial(load_model, folder))
    print(f"loaded in {seconds:.2f} s")
    left, right = (rows.detach().numpy() for rows in trainer.model.all_vectors())
    asked, history = cycle(range(users)), dataset.item_ids[:: items // 30]

    def bare() -> np.ndarray:
        scores = right @ left[next(asked)]
        best = np.argpartition(scores, -TOP)[-TOP:]
        return best[np.argsort(-scores[best])]

    calls: dict[str, Callable[[], object]] = {
        "product and top-k": bare,
        "recommend": lambda: model.recommend(next(asked), TOP),
        "recommend_for": lambda: model.recommend_for(history, TOP),
        "similar": lambda: model.similar(next(asked) % items, TOP),
    }
    with using_threads(1):
        times = median_seconds({name: (call, 5) for name, call in calls.items()}, 100)
    for name, each in times.items():
        print(f"{name}: {1000 * each:.2f} ms, {each / times['product and top-k']:.2f} times")


@app.command()
def every(dataset: str, names: list[str], python: str = "", served: int = 2000) -> None:
    """Time all users' lists beside the evaluator's. With `--python`, compare an export's there."""
    data = api.load(dataset)
    pairs, users = data.everything, data.user_ids
    for name in names:
        with using_threads(1):
            trainer = Trainer(parse_method(name), TrainingData(pairs), 0, Stage.FINAL, CPU)
            trainer.train(int(trainer.has_epochs), lambda history: None)
            evaluate = partial(recommend, trainer.ranker, pairs, k=TOP, device=CPU)
            evaluate(users=np.arange(2))  # loads the compiled code
            _, theirs = _cpu_seconds(partial(evaluate, users=np.arange(len(users))))
            model, making = _cpu_seconds(partial(outputs.recommender, trainer, data))
            table, ours = _cpu_seconds(partial(outputs.lists, model, data, users, TOP))
        print(f"{name}: {making:.1f} + {ours:.1f} s, and the evaluator {theirs:.1f} s", flush=True)
        if not python:
            continue
        some = users[:: len(users) // served + 1]
        lists = table.to_pandas().astype(str).groupby("user").item.agg(list)[some]
        with tempfile.TemporaryDirectory() as folder:
            _export(trainer, data, folder)
            command = [python, "-I", "-c", SERVE, folder]
            found = json.loads(subprocess.check_output(command, input=json.dumps(some).encode()))
        equal = sum(first == second for first, second in zip(lists, found, strict=True))
        print(f"  the export gives {equal:,} of {len(some):,} lists exactly", flush=True)


if __name__ == "__main__":
    app()
