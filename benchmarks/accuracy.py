"""Test score against CPU seconds of training, on one thread, beside the peers.

No setting is chosen here: `compare` scores the test pairs with settings that are already fixed,
and `tune-ials` reads only the validation pairs.
"""

import itertools
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer

from benchmarks.compare import Contender, data_file, measure
from benchmarks.contender import BATCH
from benchmarks.methods import planned
from study.datasets import demo, load_dataset
from study.datasets.splits import split_for_ranking
from study.display.console import print_table
from trainables.data import HeldOut, Interactions, TrainingData
from trainables.encoders import Model
from trainables.encoders.base import Scorer
from trainables.evaluation import evaluate
from trainables.host.device import CPU
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

app = typer.Typer(add_completion=False)
Peers = Annotated[Path, typer.Option(help="The Python that has irspack and WarpRec.")]

IALS: dict[str, tuple[dict[str, Any], int]] = {
    "yelp2018": ({"n_components": 128, "alpha0": 0.03, "reg": 0.002}, 12),
    "gowalla": ({"n_components": 128, "alpha0": 0.03, "reg": 0.001}, 6),
}
"""The settings and the epoch that `tune-ials` found best."""
PAPER = Method(
    "pLightGCN", "RCL", {"train.lr": 1e-3, "train.l2": 1e-4, "train.sampler": "per_user"}
)
"""The settings that the paper gives for Yelp2018. They serve on Gowalla too."""
_PATIENCE = 2
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Point(NamedTuple):
    """A model's scores after an epoch, and the CPU seconds spent on building and training it."""

    epoch: int
    seconds: float
    recall: float
    ndcg: float


class _Saved(Model):
    """Scores with a peer's vectors, so that every contender meets the same evaluator."""

    def __init__(self, file: Path, data: TrainingData) -> None:
        super().__init__(None, data)
        with np.load(file) as saved:
            self.users, self.items = (torch.tensor(saved[name]) for name in ("users", "items"))

    def scorer(self) -> Scorer:
        return lambda users: self.users[users] @ self.items.T


def _point(epoch: int, seconds: float, model: Model, data: TrainingData, held: HeldOut) -> Point:
    scores = evaluate(model, data.interactions, held, CPU)
    return Point(epoch, seconds, scores["recall_at_20"], scores["ndcg_at_20"])


def _our_curve(method: Method, data: TrainingData, held_out: HeldOut) -> Iterator[Point]:
    small = TrainingData(demo.generate().positives)
    Trainer(method, small, 0, Stage.FINAL, CPU).train(1, lambda history: None)  # loads the kernels
    started = time.process_time()
    trainer = Trainer(method, data, 0, Stage.FINAL, CPU)
    seconds = time.process_time() - started
    for epoch in range(1, trainer.settings.epochs + 1):
        started = time.process_time()
        trainer.train(epoch, lambda history: None)
        seconds += time.process_time() - started
        yield _point(epoch, seconds, trainer.model, data, held_out)


def _ials_curve(
    peers: Path, settings: dict[str, Any], data: TrainingData, held_out: HeldOut, epochs: set[int]
) -> Iterator[Point]:
    pairs, root = data.interactions, Path(__file__).parents[1]
    with data_file(pairs, pairs) as file, tempfile.TemporaryDirectory() as folder:
        vectors = Path(folder, "vectors.npz")
        words = [peers.absolute(), "-m", "benchmarks.ials", file, vectors, json.dumps(settings)]
        pipe, environment = subprocess.PIPE, os.environ | _ONE_THREAD
        with subprocess.Popen(
            list(map(str, words)), stdin=pipe, stdout=pipe, text=True, cwd=root, env=environment
        ) as peer:
            assert peer.stdout
            for epoch in range(1, max(epochs) + 1):
                print(file=peer.stdin, flush=True)
                seconds = float(peer.stdout.readline())
                if epoch in epochs:
                    yield _point(epoch, seconds, _Saved(vectors, data), data, held_out)


def _until_it_peaks(curve: Iterable[Point]) -> Iterator[Point]:
    """Stop on the test score, which can only favour the contender that is stopped this way."""
    best = Point(0, 0, 0, 0)
    for point in curve:
        yield point
        best = max(best, point, key=lambda each: each.recall)
        if point.epoch >= best.epoch + _PATIENCE:
            return


def _seconds_an_epoch(
    pairs: Interactions, peers: Path, ours: dict[str, tuple[str, int]]
) -> dict[str, float]:
    """Time the steps of WarpRec's XSimGCL, and of `ours` (each a maker and layers), in turns."""
    with data_file(pairs, pairs) as file, ExitStack() as stack:
        contenders = {
            name: stack.enter_context(Contender(f"ours:{maker}", file, layers))
            for name, (maker, layers) in ours.items()
        }
        warprec = Contender("peers:warprec_xsimgcl", file, 3, python=str(peers.absolute()))
        contenders["warprec"] = stack.enter_context(warprec)
        found = measure(contenders, rounds=3, evaluations=0)
    return {name: each["step"] * math.ceil(len(pairs) / BATCH) for name, each in found.items()}


def _shown(name: str, curve: Iterable[Point]) -> list[Point]:
    points = []
    for point in curve:
        print(f"{name}: epoch {point.epoch}, {point.seconds:.1f} s, {point.recall:.4f}", flush=True)
        points.append(point)
    return points


def _time_to(target: float, curve: list[Point]) -> str:
    """Return the seconds until the target was reached, or a bound if epochs went unscored."""
    for scored, point in enumerate(curve, start=1):
        if point.recall >= target:
            is_bound = scored < point.epoch and point.recall > target
            return f"{'≤ ' if is_bound else ''}{point.seconds:,.1f}"
    return "never"


def _line(name: str, curve: list[Point], targets: list[float]) -> list[str]:
    end = curve[-1]
    totals = [str(end.epoch), f"{end.seconds:,.1f}", f"{end.recall:.4f}", f"{end.ndcg:.4f}"]
    return [name, *(_time_to(target, curve) for target in targets), *totals]


@app.command()
def compare(
    peers: Peers,
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    paper_cell: Annotated[
        Path | None,
        typer.Option(help="A paper-recipe result.json. Its dataset then only times that recipe."),
    ] = None,
) -> None:
    """Train pLightGCN-RCL by both recipes, and iALS, and time the slower contenders' steps."""
    cell = json.loads(paper_cell.read_text()) if paper_cell else None
    for name in datasets or IALS:
        dataset = load_dataset(name)
        split = split_for_ranking(dataset, 0)
        data, test = split.all_training, split.test
        settings, epochs = IALS[name]
        ials = _shown("iALS", _ials_curve(peers, settings, data, test, {epochs // 2, epochs}))
        curves = {"iALS (irspack)": ials}
        for label, given in [("fast", {}), ("fast, train.epochs=1", {"train.epochs": 1})]:
            method = planned("pLightGCN-RCL", dataset, "fast", given)
            curves[label] = _shown(label, _our_curve(method, data, test))
        slow = _seconds_an_epoch(
            data.interactions, peers, {"paper": ("rcl", 2), "plain": ("plain", 2)}
        )
        if cell and cell["dataset"] == name:
            epoch, scores = cell["best_epoch"], cell["test"]
            seconds = epoch * slow["paper"]
            paper = [Point(epoch, seconds, scores["recall_at_20"], scores["ndcg_at_20"])]
        else:
            paper = _shown("paper", _until_it_peaks(_our_curve(PAPER, data, test)))
        best = max(paper, key=lambda point: point.recall)
        curves["paper"] = [point for point in paper if point.epoch <= best.epoch]
        # The plain implementation computes the same steps, so it follows the same curve.
        curves["paper, in plain PyTorch"] = [
            point._replace(seconds=point.epoch * slow["plain"]) for point in curves["paper"]
        ]
        targets = [ials[-1].recall, best.recall]
        header = [name, *(f"To {each:.4f}, s" for each in targets)]
        header += ["Epochs", "Seconds", "Recall@20", "NDCG@20"]
        print_table(header, [_line(*each, targets) for each in curves.items()], numeric=True)
        print(f"One epoch of the paper's recipe: {slow['paper']:,.1f} s")
        print(f"One epoch of WarpRec's XSimGCL: {slow['warprec']:,.0f} s")


@app.command()
def xsimgcl(peers: Peers, dataset: str = "yelp2018", target: float = 0.071) -> None:
    """Time XSimGCL's step beside WarpRec's, and its fast recipe up to a Recall@20 of `target`."""
    loaded = load_dataset(dataset)
    split = split_for_ranking(loaded, 0)
    data, method = split.all_training, planned("XSimGCL-BPR", loaded, "fast", {})
    epochs = _seconds_an_epoch(data.interactions, peers, {"ours": ("xsimgcl", 3)})
    steps = math.ceil(len(data.interactions) / BATCH)
    for name, seconds in epochs.items():
        print(f"{name}: {1000 * seconds / steps:,.0f} ms a step, {seconds:,.0f} s an epoch")
    curve = _shown("fast", _our_curve(method, data, split.test))
    header = [dataset, f"To {target:.4f}, s", "Epochs", "Seconds", "Recall@20", "NDCG@20"]
    print_table(header, [_line("XSimGCL, fast recipe", curve, [target])], numeric=True)


@app.command()
def tune_ials(
    peers: Peers,
    dataset: str,
    alpha0: Annotated[list[float] | None, typer.Option()] = None,
    reg: Annotated[list[float] | None, typer.Option()] = None,
    width: int = 128,
) -> None:
    """Print iALS's validation score over a grid of settings."""
    selection = split_for_ranking(load_dataset(dataset), 0).selection
    for weight, penalty in itertools.product(alpha0 or [0.015, 0.03], reg or [0.001, 0.002, 0.004]):
        settings = {"n_components": width, "alpha0": weight, "reg": penalty}
        curve = _ials_curve(peers, settings, selection.train, selection.validation, {6, 12})
        _shown(json.dumps(settings), curve)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tuned_for_training():
        app()
