"""The folder that a cell, or a select stage, owns."""

import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from trainables.errors import InputError
from trainables.metrics import Ranks, is_ranking
from trainables.metrics.lists import TopLists
from trainables.storage import names
from trainables.storage.files import read_json
from trainables.storage.lists import parse_lists, write_lists
from trainables.storage.ranks import parse_ranks, write_ranks
from trainables.storage.records import (
    CellProgress,
    CellResult,
    ErrorRecord,
    Part,
    Record,
    SelectionResult,
)

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Folder:
    """The files of one cell or select stage.

    `result.json` means that it has finished. Until then it may hold a checkpoint, progress and
    an error.
    """

    path: Path

    @classmethod
    def of_cell(cls, results: Path, key: str) -> "Folder":
        """Return the folder of the cell with this key."""
        return cls(results / names.CELLS / key)

    @classmethod
    def of_selection(cls, results: Path, key: str) -> "Folder":
        """Return the folder of the select stage with this key."""
        return cls(results / names.SELECTIONS / key)

    @property
    def checkpoint(self) -> Path:
        """The state that unfinished training resumes from."""
        return self.path / names.CHECKPOINT

    @property
    def weights(self) -> Path:
        """The trained model's `state_dict`."""
        return self.path / names.WEIGHTS

    @property
    def ranks_file(self) -> Path:
        """The rank of each held-out pair."""
        return self.path / names.RANKS

    @property
    def lists_file(self) -> Path:
        """Each scored user's top list."""
        return self.path / names.LISTS

    @property
    def result_file(self) -> Path:
        """The scores and all else that is recorded."""
        return self.path / names.RESULT

    @property
    def error_file(self) -> Path:
        """Why the work last failed."""
        return self.path / names.ERROR

    @property
    def progress_file(self) -> Path:
        """The epochs so far."""
        return self.path / names.PROGRESS

    @property
    def crash_log(self) -> Path:
        """The stack of a worker that crashed or hung."""
        return self.path / names.CRASH_LOG

    @property
    def finished_files(self) -> list[Path]:
        """What finished work may hold, in the order to copy it: the last marks it as whole."""
        return [self.weights, self.ranks_file, self.lists_file, self.result_file]

    @property
    def finished(self) -> bool:
        """Whether the result is stored."""
        return self.result_file.exists()

    def result(self) -> dict[str, Any]:
        """Return `result.json` as plain values."""
        return read_json(self.result_file)

    def cell_result(self) -> CellResult:
        """Return the result of a finished cell."""
        return CellResult.read(self.result_file)

    def selection_result(self) -> SelectionResult:
        """Return the result of a finished select stage."""
        return SelectionResult.read(self.result_file)

    def ranks(self) -> dict[Part, Ranks]:
        """Return the stored ranks. Work from the first release has none."""
        if not self.ranks_file.exists():
            return {}
        return parse_ranks(self.ranks_file.read_bytes(), self.ranks_file)

    def lists(self) -> TopLists | None:
        """Return the top lists of the part that was scored last, if they are stored."""
        if not self.lists_file.exists():
            return None
        return parse_lists(self.lists_file.read_bytes(), self.lists_file)

    def validation_score(self, metric: str) -> float | None:
        """Return a finished cell's validation score, from its result or else from its ranks."""
        stored = self.cell_result().validation
        if metric in stored or not is_ranking(metric):
            return stored.get(metric)
        ranks = self.ranks().get("validation")
        return ranks.score(metric) if ranks else None

    def cell_progress(self) -> CellProgress | None:
        """Return how far an unfinished cell has come, if it has started."""
        return _if_readable(CellProgress, self.progress_file)

    def error(self) -> ErrorRecord | None:
        """Return why the work last failed, if it did."""
        return _if_readable(ErrorRecord, self.error_file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder, after waiting for any other process that is training here."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / names.LOCK):
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink(missing_ok=True)
            yield

    def record_progress(self, progress: CellProgress) -> None:
        """Store the epochs so far, for the live mirror."""
        progress.write(self.progress_file, durable=False)

    def record_error(self, message: str, error: BaseException | None = None) -> None:
        """Store why the work failed, with the traceback of `error`."""
        trace = "".join(traceback.format_exception(error)) if error else ""
        ErrorRecord(message=message, trace=trace, time=time.time()).write(self.error_file)

    def record_ranks(self, parts: Mapping[Part, Ranks]) -> None:
        """Store the ranks, if there are any."""
        if parts:
            write_ranks(self.ranks_file, parts)

    def record_lists(self, lists: TopLists) -> None:
        """Store the top lists."""
        write_lists(self.lists_file, lists)

    def finish(self, result: CellResult | SelectionResult) -> None:
        """Store the result, which marks the work as finished."""
        result.write(self.result_file)
        self.clear()

    def clear(self) -> None:
        """Remove the files that only unfinished work needs."""
        for file in (self.checkpoint, self.progress_file, self.error_file):
            file.unlink(missing_ok=True)


def _if_readable(kind: type[R], file: Path) -> R | None:
    # These files vanish when the work finishes, and a power cut may leave them empty.
    with suppress(FileNotFoundError, InputError):
        return kind.read(file)
    return None
