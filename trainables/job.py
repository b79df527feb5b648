"""The unit that is scheduled: a cell, or a select stage alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trainables.cell import Cell, run_cell
from trainables.evaluation.ranking import SELECTION_METRIC
from trainables.folder import Folder
from trainables.plugins import describe_error
from trainables.selection import Selection, run_selection
from trainables.trainer import Epoch, Stage

Report = dict[str, Any]
"""The `stage`, and for each of its epochs so far the `steps` taken and the `scores`, if any."""


@dataclass(frozen=True)
class Failure:
    message: str
    passing: bool = False
    """The machine was at fault, as with a full disk, and not the job's settings."""


@dataclass(frozen=True, eq=False)
class Job:
    work: Cell | Selection
    results: Path
    title: str

    @property
    def folder(self) -> Folder:
        return self.work.folder(self.results)

    def run(
        self, data: Any, device: torch.device, report: Callable[[Report], None]
    ) -> Failure | None:
        """Reports each epoch. Returns why the job failed, if it did."""

        def on_epoch(stage: Stage, history: list[Epoch]) -> None:
            report(report_of(stage.name.lower(), history))

        try:
            report(report_of("starting", []))
            if isinstance(self.work, Cell):
                run_cell(self.work, data, self.results, device, on_epoch)
            else:
                run_selection(
                    self.work, data, self.results, device, partial(on_epoch, Stage.SELECT)
                )
        except Exception as error:
            message = describe_error(error, self.work.method.plugin_sources)
            self.folder.record_error(message, error)
            return Failure(message, passing=isinstance(error, OSError))
        return None


def report_of(stage: str, history: list[Epoch]) -> Report:
    scores = [epoch["metrics"][SELECTION_METRIC] for epoch in history if "metrics" in epoch]
    return {"stage": stage, "scores": scores, "steps": [epoch["steps"] for epoch in history]}
