"""Checks and times the GPU path on this host. It needs neither Ray nor MLflow."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import typer

from benchmarks.compare import Contender, data_file, measure
from benchmarks.contender import BATCH
from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from trainables.batch import Batch
from trainables.cell import Cell, run_cell
from trainables.data import Interactions, Split
from trainables.host.device import CPU
from trainables.method import Method
from trainables.training.sampling import Sampler


def _tests_pass(path: str) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "tests/trainables", "-m", "", "-k", path]
    return subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == 0


def _hosts_batches(
    sampler: Sampler, rng: Any, device: torch.device, draw: Any = Sampler.epoch
) -> Iterator[Batch]:
    """A GPU draws other batches than the CPU, which would hide a small fault in seed noise."""
    for batch in draw(sampler, rng, CPU):
        yield Batch(*(ids.to(device) for ids in (batch.users, batch.items, batch.negatives)))


def _recall(split: Split, device: str, epochs: int) -> float:
    """On validation data, so that checking a machine scores no test set."""
    method = Method("pLightGCN", "RCL", {"train.sampler": "per_user", "train.epochs": epochs})
    with tempfile.TemporaryDirectory() as results, patch.object(Sampler, "epoch", _hosts_batches):
        cell = Cell.of(method, split, protocol="validation-only")
        return run_cell(cell, split, Path(results), torch.device(device))["validation"][
            "recall_at_20"
        ]


def _steps_a_second(data: Path, trials: int, device: str) -> float:
    with ExitStack() as stack, ThreadPoolExecutor(trials) as pool:
        sharing = [
            stack.enter_context(Contender("ours:rcl", data, 2, 1, device)) for _ in range(trials)
        ]
        return sum(pool.map(lambda each: 3 / sum(each.ask("step") for _ in range(3)), sharing))


def main(
    dataset: str = "yelp2018", epochs: int = 8, most_trials: int = 8, device: str = "cuda"
) -> None:
    """Exits with 1 if a check fails. `--device cpu` rehearses it on a host with no GPU."""
    if device != "cpu" and not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU")
    path = "portable" if device == "cpu" else "cuda"
    checks = {f"the {path} tests pass": _tests_pass(path)}
    split = split_for_ranking(load_dataset(dataset), 0)
    train, validation = split.selection.train.interactions, split.selection.validation
    assert isinstance(validation, Interactions)
    torch.set_num_threads(min(8, len(os.sched_getaffinity(0))))
    here, there = (_recall(split, name, epochs) for name in ("cpu", device))
    checks[f"Recall@20, {there:.4f}, is within 0.001 of the CPU's, {here:.4f}"] = (
        abs(here - there) <= 0.001
    )

    with data_file(split.all_training.interactions, validation) as data:
        with (
            Contender("ours:rcl", data, 2, 1, device) as ours,
            Contender("ours:plain", data, 2, 1, device) as plain,
        ):
            found = measure({"ours": ours, "plain": plain}, rounds=5, evaluations=1)
        step, steps = found["ours"]["step"], math.ceil((len(train) + len(validation)) / BATCH)
        epoch, ratio = steps * step + found["ours"]["sample"], found["plain"]["step"] / step
        checks[f"an epoch, {epoch:.2f} s, takes at most 0.5 s (the target for an H100)"] = (
            epoch <= 0.5
        )
        checks[
            f"a step, {ratio:.1f} times faster than the plain one, is at least 10 times faster"
        ] = ratio >= 10
        for check, passed in checks.items():
            print(f"{'yes' if passed else 'NO '}  {check}")

        for trials in (2**power for power in range(most_trials.bit_length())):
            print(f"{trials} at once: {_steps_a_second(data, trials, device):,.0f} steps a second")
        with Contender("ours:rcl_compiled", data, 2, 1, device) as compiled:
            other = measure({"compiled": compiled}, 5, 0)["compiled"]["step"]
        print(f"with torch.compile and CUDA graphs, a step is {step / other:.2f} times as fast")
    raise typer.Exit(0 if all(checks.values()) else 1)


if __name__ == "__main__":
    typer.run(main)
