"""Chooses the demo's stored settings on another draw of its generator, which is never tested on."""

import itertools
import statistics
import tempfile
from typing import Any

import torch

from study.datasets import demo
from study.datasets.splits import split_for_ranking
from trainables.cell import Cell, run_cell
from trainables.method import Method

_SHARED = {"train.batch_size": 256, "train.patience_steps": 150, "train.lr": 0.01}
_BPR: dict[str, list[Any]] = {"loss.negatives": [32], "train.l2": [1e-3, 1e-2, 0.1]}
_STEPS: dict[str, list[Any]] = {"train.lr": [0.003, 0.01, 0.03], "train.batch_size": [256, 1024]}
_PATIENCE: dict[str, list[Any]] = {"train.patience_steps": [0, 80, 150], "train.batch_size": [1024]}
_BLOCKS: dict[str, list[Any]] = {
    "train.block_size": [128, 256, 1024],
    "train.batch_size": [1024],
    "train.patience_steps": [80],
}
_GRIDS: list[tuple[str, str, dict[str, list[Any]]]] = [
    ("pLightGCN", "RCL", {"loss.tau": [0.5, 1.0, 2.0], "train.l2": [1e-4, 1e-3]}),
    ("LightGCN", "BPR", _BPR | {"train.penalty": ["batch"]}),
    ("MF", "BPR", _BPR | {"train.penalty": ["batch"]}),
    ("LR-GCCF", "BPR", _BPR | {"train.penalty": ["output"]}),
    ("NGCF", "BPR", _BPR | {"train.penalty": ["output"]}),
    # The learning rate and the batch, at the best values of the first two grids.
    ("pLightGCN", "CL", _STEPS | {"loss.tau": [2.0], "train.l2": [1e-3]}),
    ("LightGCN", "BPR", _STEPS | _BPR | {"train.penalty": ["batch"], "train.l2": [1e-2]}),
    ("pLightGCN", "RCL", _PATIENCE | {"loss.tau": [2.0], "train.l2": [1e-3]}),
    ("LightGCN", "BPR", _PATIENCE | _BPR | {"train.penalty": ["batch"], "train.l2": [1e-2]}),
    ("pLightGCN", "CL", _BLOCKS | {"loss.tau": [2.0], "train.l2": [1e-3]}),
    ("pLightGCN", "RCL", _BLOCKS | {"loss.tau": [2.0], "train.l2": [1e-3]}),
]


def main() -> None:
    torch.set_num_threads(1)
    splits = [split_for_ranking(demo.generate(seed=1), seed) for seed in range(3)]
    for encoder, loss, grid in _GRIDS:
        for point in itertools.product(*grid.values()):
            values = dict(zip(grid, point, strict=True))
            method, scores = Method(encoder, loss, _SHARED | values), []
            for split in splits:
                with tempfile.TemporaryDirectory() as results:
                    cell = Cell.of(method, split, protocol="validation-only")
                    scores.append(run_cell(cell, split, results)["validation"]["recall_at_20"])
            print(f"{method.name} {values}: {statistics.fmean(scores):.4f}", flush=True)


if __name__ == "__main__":
    main()
