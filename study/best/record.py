"""What `best` stores besides its searches, so that it can go on after a stop."""

import uuid
from pathlib import Path
from time import monotonic
from typing import Any

from trainables.storage.records import Record

RUNS = Path("best", "runs")
"""Where a results folder keeps each `RunRecord`."""
_SECONDS_BETWEEN_SAVES = 3


class Pick(Record):
    """A row of the final table."""

    label: str
    entrant: str | None
    """None for a blend."""
    settings: dict[str, Any]


class Outcome(Record):
    """The choice that ended a search, made on validation data alone."""

    minutes: float
    picks: list[Pick]
    """The winner, and then the baselines from the strongest on."""
    account: list[str]


class RunRecord(Record):
    """The state of `best` for one dataset and one list of methods."""

    id: str
    """It enters the keys of the run's searches, so that no other command adds trials to them."""
    seconds: float = 0
    """The time that all its commands have taken."""
    blends: list[list[str]] = []
    """For each blend that was started, the keys of its members."""
    outcome: Outcome | None = None
    earlier_winners: int = 0
    """How many other winners smaller budgets have chosen."""


class Run:
    """The stored state of a run, and the time that its budget has left."""

    def __init__(self, file: Path, minutes: float, started: float) -> None:
        """`started` is the `monotonic()` at which this command began."""
        self.record = RunRecord.read(file) if file.exists() else RunRecord(id=uuid.uuid4().hex)
        self.minutes, self.budget = minutes, 60 * minutes
        self._file, self._origin, self._saved = file, started - self.record.seconds, started
        self.deadline = self._origin + self.budget

    def left(self) -> float:
        """Return the seconds that are left."""
        return self.deadline - monotonic()

    def save(self, **changes: Any) -> None:
        """Store the time taken so far, with these changes."""
        self._saved = monotonic()
        seconds = round(self._saved - self._origin, 1)
        self.record = self.record.replace(seconds=seconds, **changes)
        self.record.write(self._file)

    def tick(self) -> None:
        """Store the time taken so far, if it was not stored a moment ago."""
        if monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()
