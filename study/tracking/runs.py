"""MLflow's runs and experiments as plain values, and what a place that stores them must do."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

OURS = "recstudy"
"""The tag on the experiments that we made."""
NAME = "mlflow.runName"
DESCRIPTION = "mlflow.note.content"


class StoreError(Exception):
    """MLflow, or its server, could not do what was asked."""


STORE_ERRORS = (StoreError, sqlite3.Error, OSError)


class Point(NamedTuple):
    """One value of a metric. Logging the same point again changes nothing."""

    key: str
    value: float
    timestamp: int
    step: int = 0


@dataclass
class Experiment:
    """What is known here of an MLflow experiment."""

    id: str
    name: str
    tags: dict[str, str]


@dataclass
class Run:
    """What is known here of an MLflow run."""

    id: str
    experiment: str
    artifact_uri: str
    started: int
    status: str
    tags: dict[str, str]


@dataclass(frozen=True)
class Update:
    """Changes to one run. Its tags and its status are written last, so they vouch for the rest."""

    metrics: Sequence[Point] = ()
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    removed_tags: Sequence[str] = ()
    status: str | None = None
    ended: int | None = None


class Backend(Protocol):
    """A SQLite file or a tracking server. Its failures are among `STORE_ERRORS`."""

    def experiments(self) -> list[Experiment]:
        """Return the experiments that are ours and not deleted."""

    def claim_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        """Create the experiment, or restore one of this name, and give it these tags."""

    def runs(self, experiments: Sequence[str]) -> list[Run]:
        """Return the runs of these experiments that are not deleted."""

    def create(self, experiment: str, started: int, tags: Mapping[str, str]) -> Run:
        """Create a run that is RUNNING."""

    def update(self, run: Run, update: Update) -> None:
        """Change a run."""

    def delete(self, run: Run) -> None:
        """Delete a run, as MLflow's UI would."""

    def batch(self) -> AbstractContextManager[None]:
        """Group the writes within, where that saves time."""

    def lost(self, run: Run, name: str) -> bool:
        """Tell whether an artifact is known to be missing."""

    def list_files(self, run: Run, folder: str | None = None) -> list[str]:
        """Return the paths of the artifacts at the top of a run, or in one of its folders."""

    def write(self, run: Run, name: str, content: bytes) -> None:
        """Store an artifact."""

    def read_bytes(self, run: Run, name: str) -> bytes:
        """Return an artifact."""

    def remove(self, run: Run, name: str) -> None:
        """Delete an artifact."""


def milliseconds(seconds: float | None) -> int:
    """Return a time as MLflow stores it. None means now."""
    return int((time.time() if seconds is None else seconds) * 1000)
