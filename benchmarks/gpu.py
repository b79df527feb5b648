"""Checks and times the GPU path in under ten minutes. It needs neither Ray nor MLflow.

The most important measurement comes first, and each is written as soon as it is known.
"""

import functools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import typer

from study.datasets import load_dataset
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.requests import requests_for_methods
from trainables.batch import Batch
from trainables.cell import Cell
from trainables.data import Split
from trainables.errors import describe_error
from trainables.host.device import CPU, try_card, using_threads
from trainables.host.limits import usable_cpus
from trainables.host.provenance import provenance
from trainables.kernels import csr
from trainables.losses import Loss
from trainables.training.sampling import Sampler
from trainables.training.trainer import Stage, Trainer

Figures = dict[str, Any]
"""One measurement. It has `passed` if it is a check."""

RECALL, GOAL, SECONDS_TO_GOAL, TOLERANCE = "recall_at_20", 0.070, 5, 0.001
_SHORT_EPOCHS = 3


@dataclass(frozen=True)
class Subject:
    """pLightGCN-RCL under the fast recipe, on one dataset and one device."""

    cell: Cell
    split: Split
    device: torch.device

    def trainer(self, stage: Stage = Stage.SELECT) -> Trainer:
        data = self.split.all_training if stage == Stage.FINAL else self.split.selection.train
        return Trainer(self.cell.method, data, 0, stage, self.device)


def subject_of(dataset: str, device: torch.device) -> Subject:
    """Plan the cell as `grid` would."""
    options = Options([dataset], recipe="fast", seeds=1)
    (request,) = requests_for_methods(["pLightGCN-RCL"], options)
    (repeat,) = Planner(load_dataset(dataset)).plan(request).wanted()
    return Subject(repeat.untuned, repeat.load_split(), device)


def float64_checks(subject: Subject) -> Figures:
    """Run the tests that compare the kernels, the models and the losses with their equations."""
    chosen = ["-k", "portable"] if subject.device == CPU else ["-m", "gpu"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "tests/trainables", *chosen]
    root = Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    lines = done.stdout.splitlines()
    failed = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    return {"passed": done.returncode == 0, "summary": lines[-1], "failed": failed}


def _cpus_batches(
    sampler: Sampler, rng: Any, device: torch.device, draw: Any = Sampler.epoch
) -> Iterator[Batch]:
    for batch in draw(sampler, rng, CPU):
        tensors = {name: ids for name, ids in vars(batch).items() if isinstance(ids, torch.Tensor)}
        moved: dict[str, Any] = {name: ids.to(device) for name, ids in tensors.items()}
        yield replace(batch, **moved)


def whole_cell(subject: Subject, threads: int = 1) -> Figures:
    """Select, retrain and test, on the CPU's batches: a GPU's own would add a seed's noise."""
    started = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as results,
        patch.object(Sampler, "epoch", _cpus_batches),
        using_threads(threads),
    ):
        result = subject.cell.run(subject.split, Path(results), subject.device)
    return {
        RECALL: result.test[RECALL],
        "seconds": time.perf_counter() - started,
        "peak_memory_mb": result.peak_memory_mb,
        "peak_device_memory_mb": result.peak_device_memory_mb,
    }


def time_to_accuracy(subject: Subject) -> Figures:
    """Train on all training pairs until the test score passes the goal. This chooses nothing."""
    trainer, recall = subject.trainer(Stage.FINAL), 0.0
    while recall < GOAL and len(trainer.history) < trainer.settings.epochs:
        trainer.train(len(trainer.history) + 1, lambda history: None)
        recall = trainer.score(subject.split.test)[RECALL]
    seconds = trainer.history[-1].seconds
    passed = recall >= GOAL and seconds <= SECONDS_TO_GOAL
    return {"passed": passed, RECALL: recall, "epochs": len(trainer.history), "seconds": seconds}


def _short_run(subject: Subject, variant: Callable[[], AbstractContextManager[Any]]) -> Figures:
    trainer = subject.trainer()
    with variant():
        trainer.train(_SHORT_EPOCHS, lambda history: None)
    first, *_, last = trainer.history
    return {
        "epoch_seconds": (last.seconds - first.seconds) / (_SHORT_EPOCHS - 1),
        "loss": last.loss,
        RECALL: trainer.score(subject.split.selection.validation)[RECALL],
    }


def default_settings(subject: Subject) -> Figures:
    """Train with cuSPARSE in float32, twice, to see whether one seed gives the same numbers."""
    first, second = _short_run(subject, nullcontext), _short_run(subject, nullcontext)
    return second | {"repeats_exactly": first["loss"] == second["loss"]}


def embedding_bag(subject: Subject) -> Figures:
    """Train with the other sparse product, which the CPU uses."""
    return _short_run(subject, lambda: patch.object(csr, "_WITH_CSR_PRODUCT", ()))


def tf32(subject: Subject) -> Figures:
    """Train with TensorFloat-32 in the dense products."""

    @contextmanager
    def allowed() -> Iterator[None]:
        torch.set_float32_matmul_precision("high")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision("highest")

    return _short_run(subject, allowed)


def bf16(subject: Subject) -> Figures:
    """Train with bfloat16 in the loss's dense products. The tables stay in float32."""
    cls: type[Loss] = subject.cell.method.parts["loss"].cls
    cast = torch.autocast(subject.device.type, torch.bfloat16)(cls.of_batch)
    return _short_run(subject, lambda: patch.object(cls, "of_batch", cast))


def _epochs_a_second(subject: Subject, all_ready: Any) -> float:
    with using_threads(1):
        trainer = subject.trainer()
        trainer.train(1, lambda history: None)
        all_ready.wait(60)
        started = time.perf_counter()
        trainer.train(1 + _SHORT_EPOCHS, lambda history: None)
    return _SHORT_EPOCHS / (time.perf_counter() - started)


def sharing(subject: Subject, trials: int) -> Figures:
    """Train in several processes at once, as Ray's workers do on one card."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, spawn.Pool(trials) as pool:
        rates = pool.starmap(_epochs_a_second, [(subject, manager.Barrier(trials))] * trials, 1)
    return {"epochs_a_second": sum(rates)}


class _Log:
    """Runs measurements while there is time, and appends each to a file of JSON lines."""

    def __init__(self, file: Path, minutes: float) -> None:
        self.file, self.all_passed = file, True
        self._deadline = time.monotonic() + 60 * minutes

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def measure(self, name: str, measurement: Callable[[], Figures], seconds: float = 0) -> Figures:
        """Skip the measurement unless `seconds` are left. An error in it stops no other."""
        try:
            figures = measurement() if self.seconds_left >= seconds else {"skipped": "no time left"}
        except Exception as error:
            figures = {"passed": False, "error": describe_error(error)}
        self.all_passed &= bool(figures.get("passed", True))
        line = json.dumps({"name": name} | figures)
        print(line, flush=True)
        with self.file.open("a") as file:
            print(line, file=file)
        return figures


def main(
    dataset: str = "yelp2018",
    output: Path = Path("gpu.jsonl"),
    minutes: float = 9,
    most_trials: int = 8,
    device: str = "cuda",
) -> None:
    """Exit with 1 if a check fails. `--device cpu --dataset demo` rehearses it without a GPU."""
    log = _Log(output, minutes)
    if device != "cpu" and (problem := try_card().problem):
        raise SystemExit(f"torch cannot use a GPU: {problem}")
    subject = subject_of(dataset, torch.device(device))
    os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that it starts
    log.measure("machine", lambda: provenance(subject.device) | {"dataset": dataset})
    with multiprocessing.get_context("spawn").Pool(1) as pool, using_threads(1):
        threads = max(1, min(8, usable_cpus() - 2))
        on_cpu = pool.apply_async(whole_cell, (replace(subject, device=CPU), threads))
        log.measure("float64 checks", lambda: float64_checks(subject))
        on_card = log.measure("whole cell", lambda: whole_cell(subject), 30)
        for measurement in (time_to_accuracy, default_settings, embedding_bag, tf32, bf16):
            log.measure(measurement.__name__, functools.partial(measurement, subject), 20)

        def against_the_cpu() -> Figures:
            figures = on_cpu.get(log.seconds_left)
            return figures | {"passed": abs(figures[RECALL] - on_card[RECALL]) <= TOLERANCE}

        log.measure("whole cell on the CPU", against_the_cpu)
    for trials in (2**power for power in range(most_trials.bit_length())):
        log.measure(f"{trials} at once", functools.partial(sharing, subject, trials), 40)
    raise typer.Exit(0 if log.all_passed else 1)


if __name__ == "__main__":
    typer.run(main)
