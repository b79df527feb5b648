"""What an executor draws its jobs from."""

from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

from trainables.cell import Cell
from trainables.data import Split
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress


class Queue(Protocol):
    """Hands out jobs, and hears how they go.

    Two optional attributes improve the display's time left: `expected_seconds`, the sum of its
    jobs' estimates, or `deadline`, the `time.monotonic()` at which it ends whatever its `total`.
    """

    title: str
    total: int
    """The most jobs that it will hand out."""

    def take(self) -> Job | None:
        """Return the next job. None means "not yet" while a job is out, and otherwise the end."""

    def load_data(self, job: Job) -> Any:
        """Return what the job trains on. A queue does not hold every split at once."""

    def record(self, job: Job, progress: Progress) -> None:
        """Hear of a job's latest epoch."""

    def should_stop(self, job: Job) -> bool:
        """Tell whether the job is not worth another epoch."""

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Hear that a job has ended, and return a few words on the outcome."""


class CellQueue:
    """Unfinished cells, longest first, so that the last one to finish is a short one."""

    title = "cells"

    def __init__(
        self,
        cells: Iterable[tuple[Cell, Callable[[], Split]]],
        results: Path,
        on_change: Callable[[Path], None],
    ) -> None:
        cells = list(cells)
        self._loaders = {cell.data_hash: load_split for cell, load_split in cells}
        # In this order each split is made only once.
        by_split = sorted((cell for cell, _ in cells), key=lambda cell: cell.data_hash)
        jobs = [_job(cell, self._loaders[cell.data_hash](), results) for cell in by_split]
        self._waiting = deque(sorted(jobs, key=lambda job: job.needs.seconds, reverse=True))
        self._on_change = on_change
        self.total = len(jobs)
        self.expected_seconds = sum(job.needs.seconds for job in jobs)

    def take(self) -> Job | None:
        """Return the longest cell that is left."""
        return self._waiting.popleft() if self._waiting else None

    def load_data(self, job: Job) -> Split:
        """Return the cell's split."""
        return self._loaders[job.work.data_hash]()

    def record(self, job: Job, progress: Progress) -> None:
        """Tell the mirror that the cell has another epoch."""
        self._on_change(job.folder.path)

    def should_stop(self, job: Job) -> bool:
        """Return False: a cell is never pruned."""
        return False

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Tell the mirror that the cell has ended."""
        self._on_change(job.folder.path)
        return "done"


def _job(cell: Cell, split: Split, results: Path) -> Job:
    needs = cell.method.needs(split.selection.train)
    return Job(cell, results, f"{cell.dataset} {cell.label} seed {cell.seed}", needs)
