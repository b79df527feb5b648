"""Ours beside the plain baseline, the peers and the floors, in one run and in turns."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.contender import BATCH
from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from study.display.console import print_table
from trainables.data import Interactions

# What our trainer sets for itself, so that the others gain from it too.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 28), "MALLOC_TRIM_THRESHOLD_": str((1 << 31) - 1)}

GROUPS = {
    "pLightGCN-RCL": (
        2,
        {"ours": "ours:rcl", "plain PyTorch": "ours:plain", "floor": "ours:rcl_floor"},
    ),
    "LightGCN-BPR": (
        3,
        {
            "ours": "ours:lightgcn",
            "PyTorch Geometric": "peers:pyg_lightgcn",
            "RecBole": "peers:recbole_lightgcn",
            "floor": "ours:lightgcn_floor",
        },
    ),
    "NGCF-BPR": (
        3,
        {"ours": "ours:ngcf", "RecBole": "peers:recbole_ngcf", "floor": "ours:ngcf_floor"},
    ),
    "LR-GCCF-BPR": (3, {"ours": "ours:lrgccf", "floor": "ours:lrgccf_floor"}),
}
"""Each method's layers, and its contenders."""


class Contender(ExitStack):
    """The other end of `benchmarks.contender`."""

    def __init__(
        self,
        maker: str,
        data: Path,
        layers: int,
        threads: int = 1,
        device: str = "cpu",
        python: str = sys.executable,
    ) -> None:
        super().__init__()
        started, self.maker = time.perf_counter(), maker
        words = [
            python,
            *["-W", "ignore"],
            "-m",
            "benchmarks.contender",
            f"benchmarks.{maker}",
            data,
            layers,
            threads,
            device,
        ]
        pipe, root = subprocess.PIPE, Path(__file__).parents[1]
        self._process = self.enter_context(
            subprocess.Popen(
                list(map(str, words)),
                stdin=pipe,
                stdout=pipe,
                text=True,
                cwd=root,
                env=os.environ | _ALLOCATOR,
            )
        )
        self.actions: list[str] = json.loads(self._answer())
        self.start_seconds = time.perf_counter() - started

    def _answer(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self.maker} failed")
        return line

    def ask(self, request: str) -> float:
        """Return the seconds of one action, or the peak MB for `memory`."""
        print(request, file=self._process.stdin, flush=True)
        return float(self._answer())


@contextmanager
def data_file(train: Interactions, test: Interactions) -> Iterator[Path]:
    """Yield a temporary file from which a contender reads these pairs."""
    with tempfile.TemporaryDirectory() as folder:
        file, shape = Path(folder, "data.npz"), [train.n_users, train.n_items]
        np.savez(file, train=[train.users, train.items], test=[test.users, test.items], shape=shape)
        yield file


def measure(
    contenders: dict[str, Contender], rounds: int, evaluations: int
) -> dict[str, dict[str, float]]:
    """Return each action's median time. Contenders take turns, so a busy spell slows all alike."""
    seconds: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in contenders}
    for action in ["step"] * rounds + ["sample", "save"] + ["evaluate"] * evaluations:
        for name, contender in contenders.items():
            if action in contender.actions:
                seconds[name][action].append(contender.ask(action))
    return {
        name: {action: statistics.median(times) for action, times in seconds[name].items()}
        | {"memory": contender.ask("memory"), "start": contender.start_seconds}
        for name, contender in contenders.items()
    }


def _lines(method: str, found: dict[str, dict[str, float]], steps: int) -> Iterator[list[str]]:
    ours = found["ours"]
    for name, each in found.items():
        step, evaluation = each["step"], each.get("evaluate")
        epoch = steps * step + each.get("sample", 0) + each.get("save", 0)
        line = [
            f"{method}: {name}",
            f"{step * 1000:,.1f}",
            f"{step / ours['step']:.2f}",
            f"{epoch:,.1f}",
        ]
        line += (
            [f"{evaluation:.2f}", f"{evaluation / ours['evaluate']:.2f}"]
            if evaluation
            else ["", ""]
        )
        yield line + (
            ["", ""] if name == "floor" else [f"{each['memory']:,.0f}", f"{each['start']:.1f}"]
        )


def main(
    dataset: str = "yelp2018",
    peers: Annotated[Path | None, typer.Option(help="The Python that has the peers.")] = None,
    only: Annotated[list[str] | None, typer.Option(help=", ".join(GROUPS))] = None,
    layers: Annotated[
        int | None, typer.Option(min=2, help="In place of each method's own.")
    ] = None,
    threads: int = 1,
    device: str = "cpu",
    rounds: int = 5,
    evaluations: int = 1,
) -> None:
    """An epoch is its steps at the measured rate and, for ours, its sampling and checkpoint."""
    if not set(methods := only or list(GROUPS)) <= GROUPS.keys():
        raise typer.BadParameter(f"--only takes {', '.join(GROUPS)}")
    split = split_for_ranking(load_dataset(dataset), 0)
    lines: list[list[str]] = []
    train, test = split.all_training.interactions, split.test
    assert isinstance(test, Interactions)
    pythons = {"ours": sys.executable, "peers": peers and str(peers.absolute())}
    for method in methods:
        depth, makers = GROUPS[method]
        with data_file(train, test) as data, ExitStack() as stack:
            contenders = {
                name: stack.enter_context(
                    Contender(maker, data, layers or depth, threads, device, python)
                )
                for name, maker in makers.items()
                if (python := pythons[maker.partition(":")[0]])
            }
            found = measure(contenders, rounds, evaluations)
        ours = found["ours"]
        lines += _lines(method, found, math.ceil(len(train) / BATCH))
        print(f"{method}: sampling {ours['sample']:.2f} s, checkpoint {ours['save']:.2f} s")
    header = ["Step ms", "Of ours", "Epoch s", "Evaluation s", "Of ours", "Peak MB", "Start s"]
    print_table([f"{dataset}, {device}, threads: {threads}", *header], lines, numeric=True)


if __name__ == "__main__":
    typer.run(main)
