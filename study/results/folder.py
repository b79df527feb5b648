"""A results folder: the durable state, which MLflow only mirrors."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trainables.errors import InputError
from trainables.storage.files import read_json, write_json
from trainables.storage.folder import Folder

RESERVED_NAMES = (
    "artifacts",
    "cells",
    "plugins",
    "published",
    "recommendations",
    "refits",
    "report.html",
    "searches",
    "selections",
)


class FolderInUse(InputError):
    pass


@dataclass(frozen=True)
class Results:
    root: Path

    @classmethod
    def at(cls, path: Path | str) -> "Results":
        results = cls(Path(path).expanduser().resolve())
        if results._marker.is_file():
            read_json(results._marker)  # refuses a newer format
        return results

    @classmethod
    def existing(cls, path: Path | str) -> "Results":
        results = cls.at(path)
        if not any(
            (results.root / name).exists() for name in ("cells", "recstudy.json", "mlflow.db")
        ):
            raise InputError(f"{path} holds no results; run a study first, or give --results")
        return results

    @property
    def _marker(self) -> Path:
        return self.root / "recstudy.json"

    @property
    def id(self) -> str:
        """Tells this folder's runs from those of others on a shared MLflow server."""
        return read_json(self._marker).get("id", "") if self._marker.is_file() else ""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One driver a folder. The system drops the lock when its holder dies."""
        with ExitStack() as stack:
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.root / ".lock", blocking=False))
                write_json(self._marker, {"id": self.id or uuid.uuid4().hex})
            except Timeout as error:
                raise FolderInUse(
                    f"another command is using {self.root}; wait for it, or give another --results"
                ) from error
            except OSError as error:
                raise InputError(
                    f"cannot write to the results folder {self.root}: {error.strerror}"
                ) from error
            yield

    def cell_folders(self) -> list[Folder]:
        return [Folder(path) for path in sorted(self.root.glob("cells/*/"))]

    def search_files(self) -> list[Path]:
        return sorted(self.root.glob("searches/*/search.json"))

    def plan_folders(self) -> list[Path]:
        return sorted(self.root.glob("*/plans/"))

    def write_plan(self, plan: dict[str, Any]) -> None:
        write_json(self.root / plan["study"] / "plans" / f"{plan['dataset']}.json", plan)
