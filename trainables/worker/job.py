"""The unit that is scheduled: a cell, or a select stage alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from trainables.cell import Cell
from trainables.cell.select import Selection
from trainables.errors import Fault
from trainables.needs import Needs
from trainables.storage.folder import Folder
from trainables.storage.records import Epoch
from trainables.training.trainer import Stage
from trainables.worker.failure import Failure


class Stopped(BaseException):
    """Raised by a listener to end a job. No `Exception`, which a plug-in might catch."""


@dataclass(frozen=True)
class Progress:
    """How far a job has come within one stage."""

    stage: str
    epochs: int = 0
    scores: Sequence[float] = ()
    """The score that chooses the epoch, for each epoch that was scored."""


class Job:
    """A cell or a select stage, with the place for its results and its expected cost."""

    def __init__(
        self,
        work: Cell | Selection,
        results: Path,
        title: str,
        needs: Needs,
        seconds_allowed: float | None = None,
    ) -> None:
        self.work, self.results, self.title, self.needs = work, results, title, needs
        self.folder: Folder = work.folder(results)
        self.uses_gpu = work.method.uses_gpu
        self.seconds_allowed = seconds_allowed

    def time_limit(self, of_command: float | None) -> float | None:
        """Return the seconds after which the job fails: its own limit, or the command's if less."""
        limits = [each for each in (self.seconds_allowed, of_command) if each is not None]
        return min(limits, default=None)

    def run(
        self, data: Any, device: torch.device, listener: Callable[[Progress], None]
    ) -> Failure | None:
        """Train, telling `listener` of each epoch. Return why the job failed, if it did."""

        def on_epoch(stage: Stage, history: list[Epoch]) -> None:
            metrics = [epoch.metrics for epoch in history]
            scores = [each[self.work.select_on] for each in metrics if each]
            listener(Progress(stage.name.lower(), len(history), scores))

        try:
            listener(Progress("starting"))
            work = replace(self.work)  # a copy computes its key again, with this process's code
            if work.folder(self.results) != self.folder:
                raise Fault("this worker's code gives another key than the driver's")
            work.run(data, self.results, device, on_epoch)
        except (Exception, SystemExit) as error:
            return self.failed(Failure.of(error, self.work.method.plugin_files), error)
        return None

    def failed(self, failure: Failure, error: BaseException | None = None) -> Failure:
        """Record the failure in the job's folder, where a table's notes find it."""
        with suppress(OSError):  # the cause may be a full disk
            if isinstance(self.work, Cell) and self.folder.cell_progress() is None:
                self.folder.record_progress(self.work.first_record())
            self.folder.record_error(failure.message, error)
        return failure
