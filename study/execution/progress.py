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
from study.display.waiting import Pace, duration
from study.execution.queue import Queue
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

    def __init__(
        self, title: str, total: int, expected_seconds: float = 0, deadline: float | None = None
    ) -> None:
        self._running: dict[Job, _Status] = {}
        self._ended, self._total, self._deadline = 0, total, deadline
        self._is_weighted = expected_seconds > 0
        self._pace = Pace(expected_seconds or total)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn(title),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[count]}"),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.fields[left]}"),
        )
        self._task = self._bar.add_task(title, total=None if deadline else total)
        self._live = Live(console=messages, get_renderable=self._render, transient=True)
        self._closed = threading.Event()

    @classmethod
    def of(cls, queue: Queue) -> Self:
        """Return the display of a queue."""
        optional = getattr(queue, "expected_seconds", 0), getattr(queue, "deadline", None)
        return cls(queue.title, queue.total, *optional)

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
        self._pace.advance(job.needs.seconds if self._is_weighted else 1)
        if failure and failure.over_time and job.seconds_allowed is not None:  # no fault
            outcome, failure = "stopped, as the time is up", None
        if failure or not messages.is_terminal:
            outcome = f"failed with {failure.message}" if failure else outcome
            left = f" ({words})" if (words := self._time_left()) and not failure else ""
            messages.print(f"[{self._count()}] {job.title}: {outcome}{left}")

    def _count(self) -> str:
        return str(self._ended) if self._deadline else f"{self._ended}/{self._total}"

    def _time_left(self) -> str:
        if self._deadline:
            return f"{duration(self._deadline - time.monotonic())} left"
        return str(self._pace)

    def _render(self) -> Group:
        count, left = self._count(), self._time_left()
        self._bar.update(self._task, completed=self._ended, count=count, left=left)
        longest_silent = sorted(self._running.values(), key=lambda each: -each.silent_minutes)
        lines = [Text(f"  {status}", "dim", no_wrap=True) for status in longest_silent[:_SHOWN]]
        return Group(self._bar, *lines)

    def _log_silent_jobs(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            for status in list(self._running.values()):
                if status.silent_minutes >= status.next_mention_minutes:
                    status.next_mention_minutes = 2 * status.silent_minutes
                    messages.print(str(status))
