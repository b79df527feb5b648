"""One display: a bar with the running jobs under it, and a line for each that ends."""

import threading
import time
from dataclasses import dataclass
from typing import Self

import rich.progress
from rich.console import Group
from rich.live import Live
from rich.text import Text

from study.display.console import messages
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress

_SHOWN = 16
_SECONDS_BETWEEN_LOOKS = 10.0
_FIRST_MENTION_MINUTES = 5


@dataclass
class _Status:
    text: str
    heard: float
    next_mention_minutes: int = _FIRST_MENTION_MINUTES

    @property
    def silent_minutes(self) -> int:
        return int((time.monotonic() - self.heard) / 60)

    def __str__(self) -> str:
        minutes = self.silent_minutes
        return f"{self.text}, silent for {minutes} min" if minutes else self.text


class Display:
    """Shows a queue's progress: redrawn in a terminal, and line by line in a log."""

    def __init__(self, title: str, total: int) -> None:
        self._running: dict[Job, _Status] = {}
        self._ended, self._total = 0, total
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn(title),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeElapsedColumn(),
        )
        self._task = self._bar.add_task(title, total=total)
        self._live = Live(console=messages, get_renderable=self._render, transient=True)
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if messages.is_terminal:
            self._live.start()
        else:
            threading.Thread(target=self._log_silent_jobs, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._live.stop()

    def update(self, job: Job, progress: Progress) -> None:
        """Show the job's latest epoch."""
        epoch = f" epoch {progress.epochs}" if progress.epochs else ""
        best = f", best score {max(progress.scores):.4f}" if progress.scores else ""
        text = f"{job.title}: {progress.stage}{epoch}{best}"
        self._running[job] = _Status(text, time.monotonic())

    def pause(self, job: Job) -> None:
        """Stop showing a job that waits for another worker."""
        self._running.pop(job, None)

    def end(self, job: Job, outcome: str, failure: Failure | None) -> None:
        """Count the job as ended. A terminal gets a line only for a failure."""
        self._running.pop(job, None)
        self._ended += 1
        self._bar.update(self._task, completed=self._ended)
        if failure or not messages.is_terminal:
            outcome = f"failed with {failure.message}" if failure else outcome
            messages.print(f"[{self._ended}/{self._total}] {job.title}: {outcome}")

    def _render(self) -> Group:
        longest_silent = sorted(self._running.values(), key=lambda each: -each.silent_minutes)
        lines = [Text(f"  {status}", "dim", no_wrap=True) for status in longest_silent[:_SHOWN]]
        return Group(self._bar, *lines)

    def _log_silent_jobs(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            for status in list(self._running.values()):
                if status.silent_minutes >= status.next_mention_minutes:
                    status.next_mention_minutes = 2 * status.silent_minutes
                    messages.print(str(status))
