"""The unit that is scheduled: a cell, or a select stage alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trainables.cell import Cell, run_cell
from trainables.cell.select import Selection, run_selection
from trainables.errors import Fault
from trainables.evaluation import selection_score
from trainables.method.plugins import describe_error
from trainables.storage.folder import Folder
from trainables.training.trainer import Epoch, Stage
from trainables.worker.shipping import Shipment

_PASSING = (OSError, Fault, ImportError, MemoryError, torch.OutOfMemoryError)

Report = dict[str, Any]
"""The `stage`, and for each of its epochs so far the `steps` taken and the `scores`, if any."""


@dataclass(frozen=True)
class Failure:
    message: str
    passing: bool = False
    """The machine was at fault, as with a full disk, and not the job's settings."""


class Job:
    def __init__(self, work: Cell | Selection, results: Path, title: str) -> None:
        self.work, self.results, self.title = work, results, title
        self.folder: Folder = work.folder(results)

    def run(
        self,
        data: Any,
        device: torch.device,
        report: Callable[[Report], None],
        shipment: Shipment | None = None,
    ) -> Failure | None:
        """Reports each epoch. Returns why the job failed, if it did."""

        def on_epoch(stage: Stage, history: list[Epoch]) -> None:
            report(report_of(stage.name.lower(), history))

        users_files: list[Path] = []
        try:
            report(report_of("starting", []))
            method = shipment.deliver(self.work.method) if shipment else self.work.method
            users_files = method.plugin_files
            work = replace(self.work, method=method)
            if work.folder(self.results) != self.folder:
                raise Fault(
                    "this worker's code gives another key than the driver's; was it edited?"
                )
            if isinstance(work, Cell):
                run_cell(work, data, self.results, device, on_epoch)
            else:
                run_selection(work, data, self.results, device, partial(on_epoch, Stage.SELECT))
        except Exception as error:
            failure = Failure(describe_error(error, users_files), isinstance(error, _PASSING))
            return self.failed(failure, error)
        return None

    def failed(self, failure: Failure, error: Exception | None = None) -> Failure:
        with suppress(OSError):  # the cause may be a full disk
            if isinstance(self.work, Cell) and self.folder.progress() is None:
                self.folder.record_progress(self.work.first_record())
            self.folder.record_error(failure.message, error)
        return failure


def report_of(stage: str, history: list[Epoch]) -> Report:
    scores = [selection_score(epoch["metrics"]) for epoch in history if "metrics" in epoch]
    return {"stage": stage, "scores": scores, "steps": [epoch["steps"] for epoch in history]}
