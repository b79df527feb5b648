"""A results folder: the durable state, which MLflow only mirrors."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from trainables.errors import InputError
from trainables.storage import names
from trainables.storage.files import content_key, read_json, write_json
from trainables.storage.folder import Folder


class FolderInUse(InputError):
    """Another command holds the results folder."""


@dataclass(frozen=True)
class Results:
    """A results folder, which may not exist yet."""

    root: Path

    @classmethod
    def at(cls, path: Path | str) -> "Results":
        """Return the folder at `path`, refusing one in a newer format."""
        results = cls(Path(path).expanduser().resolve())
        if results._marker.is_file():
            read_json(results._marker)
        return results

    @classmethod
    def existing(cls, path: Path | str) -> "Results":
        """Do what `at` does, and also refuse a folder that holds no results."""
        results = cls.at(path)
        signs = names.CELLS, names.MARKER, names.DATABASE
        if not any((results.root / name).exists() for name in signs):
            raise InputError(f"{path} holds no results; run a study first, or give --results")
        return results

    @property
    def _marker(self) -> Path:
        return self.root / names.MARKER

    @property
    def id(self) -> str:
        """What tells this folder's runs from those of others on a shared MLflow store.

        A copy has the same marker, so the id also hashes two things that a rename keeps and no
        copy can: the folder's inode, and the time at which the marker's inode last changed.
        """
        if not self._marker.is_file():
            return ""
        stored = read_json(self._marker).get("id", "")
        return content_key([stored, self.root.stat().st_ino, self._marker.stat().st_ctime_ns])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other commands. The system drops the lock if its holder dies."""
        with ExitStack() as stack:
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.root / names.LOCK, blocking=False))
                if not self._marker.is_file():  # writing it again would change `id`
                    write_json(self._marker, {"id": uuid.uuid4().hex})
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
        """Return the folder of every cell, finished or not."""
        return [Folder(path) for path in sorted(self.root.glob(f"{names.CELLS}/*/"))]

    def search_file(self, key: str) -> Path:
        """Return where the summary of the search with this key is stored."""
        return self.root / names.SEARCHES / key / names.SEARCH

    def search_files(self) -> list[Path]:
        """Return the summary file of every search."""
        return sorted(self.root.glob(f"{names.SEARCHES}/*/{names.SEARCH}"))

    def plan_folders(self) -> list[Path]:
        """Return the folder of plans of every study."""
        return sorted(self.root.glob(f"*/{names.PLANS}/"))
