"""Remembers what was last drawn from each study, so that an unchanged one is not drawn again."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from study.report.page.records import StudyPage
from study.results.folder import Results
from trainables.errors import InputError
from trainables.storage.records import Record

FOLDER = ".drawn"


class Drawn(Record):
    """A study as it was last drawn. It is only a cache, and may be deleted."""

    version: str
    """A hash of the study's plans, cells and searches, and of the code that drew them."""
    view: str
    """The options of `report` that changed the drawing, if any did."""
    digests: dict[str, str]
    """A hash of each file, by its name."""
    page: StudyPage

    @property
    def stamp(self) -> str:
        """What tells this drawing from every other."""
        return self.version + self.view

    def files_in(self, folder: Path) -> dict[str, bytes] | None:
        """Return the drawn files, if they all lie unchanged in `folder`."""
        with suppress(OSError):
            files = {name: (folder / name).read_bytes() for name in self.digests}
            return files if digests_of(files) == self.digests else None
        return None

    def save(self, results: Results) -> None:
        """Store it in the results folder."""
        self.write(_file(results, self.page.name), durable=False)


def drawn_names(results: Results, study_name: str) -> list[str]:
    """Return the names of the files that were last drawn from any version of a study."""
    with suppress(OSError, InputError):
        return [name for name in Drawn.read(_file(results, study_name)).digests if "/" not in name]
    return []


def last_drawn(results: Results, study_name: str, version: str) -> Drawn | None:
    """Return what was last drawn from a study, if that was this version of it."""
    with suppress(OSError, InputError):
        drawn = Drawn.read(_file(results, study_name))
        return drawn if drawn.version == version else None
    return None


def digests_of(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return a hash of each file."""
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _file(results: Results, study_name: str) -> Path:
    return results.root / FOLDER / f"{study_name}.json"
