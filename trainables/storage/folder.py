"""The folder that a cell, or a select stage, owns."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from trainables.errors import InputError
from trainables.storage.files import read_json, write_json


@dataclass(frozen=True)
class Folder:
    """`result.json` means finished. Until then it may hold a checkpoint, progress and an error."""

    path: Path

    @classmethod
    def of_cell(cls, results: Path, key: str) -> "Folder":
        return cls(results / "cells" / key)

    @classmethod
    def of_selection(cls, results: Path, key: str) -> "Folder":
        return cls(results / "selections" / key)

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def weights(self) -> Path:
        return self.path / "weights.pt"

    @property
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def error_file(self) -> Path:
        return self.path / "error.json"

    @property
    def progress_file(self) -> Path:
        return self.path / "progress.json"

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    def result(self) -> dict[str, Any]:
        return read_json(self.result_file)

    def progress(self) -> dict[str, Any] | None:
        return _if_readable(self.progress_file)

    def error(self) -> dict[str, Any] | None:
        return _if_readable(self.error_file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other process that is training here."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink(missing_ok=True)
            yield

    def record_progress(self, progress: dict[str, Any]) -> None:
        write_json(self.progress_file, progress, durable=False)

    def record_error(self, message: str, error: BaseException | None = None) -> None:
        trace = "".join(traceback.format_exception(error)) if error else ""
        write_json(self.error_file, {"message": message, "trace": trace, "time": time.time()})

    def finish(self, result: dict[str, Any]) -> None:
        write_json(self.result_file, result)
        self.clear()

    def clear(self) -> None:
        for file in (self.checkpoint, self.progress_file, self.error_file):
            file.unlink(missing_ok=True)


def _if_readable(file: Path) -> dict[str, Any] | None:
    """These files vanish when the work finishes, and a power cut may leave them empty."""
    with suppress(FileNotFoundError, InputError):
        return read_json(file)
    return None
