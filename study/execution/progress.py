"""One display: a bar with the running trials under it, and a line for each that ends."""

from collections.abc import Mapping
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from study.display.console import messages
from trainables.worker.job import Failure, Job

_SHOWN = 16


class Display:
    def __init__(self, title: str, total: int) -> None:
        self._running: dict[Job, str] = {}
        self._ended, self._total = 0, total
        self._bar = Progress(
            TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        )
        self._task = self._bar.add_task(title, total=total)
        self._live = Live(console=messages, get_renderable=self._render, transient=True)

    def __enter__(self) -> Self:
        if messages.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def update(self, job: Job, report: Mapping[str, Any]) -> None:
        epoch = f" epoch {len(report['steps'])}" if report["steps"] else ""
        best = f", best score {max(report['scores']):.4f}" if report["scores"] else ""
        self._running[job] = f"  {job.title}: {report['stage']}{epoch}{best}"

    def end(self, job: Job, outcome: str, failure: Failure | None) -> None:
        self._running.pop(job, None)
        self._ended += 1
        self._bar.update(self._task, completed=self._ended)
        if failure or not messages.is_terminal:
            outcome = f"failed with {failure.message}" if failure else outcome
            messages.print(f"[{self._ended}/{self._total}] {job.title}: {outcome}")

    def _render(self) -> Group:
        lines = list(self._running.values())[:_SHOWN]
        return Group(self._bar, *(Text(line, "dim", no_wrap=True) for line in lines))
