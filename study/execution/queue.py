"""What the scheduler draws its jobs from."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from trainables.cell import Cell
from trainables.data import Split
from trainables.worker.job import Failure, Job


class Queue(Protocol):
    title: str
    total: int
    """How many jobs it will hand out."""
    data: Mapping[str, Any]
    """What its jobs train on, by hash."""

    def take(self) -> Job | None:
        """None once every job is handed out."""

    def should_stop(self, job: Job, report: Mapping[str, Any]) -> bool: ...

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Returns a few words on the outcome."""


class CellQueue:
    """Unfinished cells, each once however many rows name it."""

    title = "cells"

    def __init__(
        self, cells: Iterable[tuple[Cell, Split]], results: Path, on_change: Callable[[Path], None]
    ) -> None:
        ordered = sorted(cells, key=lambda pair: _expected_cost(*pair), reverse=True)
        self._waiting = deque(
            Job(cell, results, f"{cell.dataset} {cell.label} seed {cell.seed}")
            for cell, _ in ordered
        )
        self._on_change = on_change
        self.total = len(self._waiting)
        self.data: Mapping[str, Any] = {cell.data_hash: split for cell, split in ordered}

    def take(self) -> Job | None:
        return self._waiting.popleft() if self._waiting else None

    def should_stop(self, job: Job, report: Mapping[str, Any]) -> bool:
        self._on_change(job.folder.path)
        return False

    def finish(self, job: Job, failure: Failure | None) -> str:
        self._on_change(job.folder.path)
        return "done"


def _expected_cost(cell: Cell, split: Split) -> float:
    """A rough order, so that the last trial to finish is a short one."""
    method = cell.method
    if method.loss is None:
        return 0 if method.parts["encoder"].cls.seeded else math.inf  # said only of slow ones
    settings, pairs = cell.identity["settings"], len(split.selection.train.interactions)
    batch = min(settings["train.batch_size"], pairs)
    in_batch = method.parts["loss"].cls.needs_vectors
    step = batch * (batch / 4 if in_batch else 30) + pairs * settings.get("encoder.layers", 0)
    # In-batch losses converge in about a tenth of the epochs that sampled negatives need.
    epochs = min(settings["train.epochs"], 10 if in_batch else 100)
    return epochs * pairs / batch * step
