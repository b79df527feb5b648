"""An MLflow store, seen as runs that each have a kind and a key."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from study.display.names import without_password
from study.results.folder import Results
from study.tracking import database
from study.tracking.embedded import Embedded
from study.tracking.runs import (
    DESCRIPTION,
    NAME,
    OURS,
    STORE_ERRORS,
    Backend,
    Experiment,
    Point,
    Run,
    Update,
    milliseconds,
)
from trainables.errors import InputError
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.storage.records import CellResult

KINDS = ("cell", "study", "search", "trial", "page")
"""A run carries its key in the tag named after its kind."""
LONGEST_ERROR = 1000
LONGEST_TAG = 8000
LONGEST_NAME = 200  # PostgreSQL and MySQL hold 250 characters, and a name may gain an ending
_LONGEST_PARAM = 6000


class Store:
    """The runs of one results folder, in its own store or in one that it shares.

    On a shared store each folder has its own experiments, whose names end with the start of its
    id. So it needs no rights to anyone else's, and never changes them.
    """

    def __init__(self, results: Results, tracking_uri: str | None = None) -> None:
        self.results = results
        self.file = _database_file(results, tracking_uri)
        self._place = str(self.file or tracking_uri)
        shared = tracking_uri is not None and self.file != database.default_file(results.root)
        self._owner = results.id if shared else None
        self._cell_results: dict[Folder, tuple[int, CellResult]] = {}
        try:
            self.backend = Embedded(self.file) if self.file else _server(self._place)
            self.refresh()
        except STORE_ERRORS as error:
            remedy = "; if it is damaged, move it away and it is rebuilt" if self.file else ""
            raise InputError(f"cannot open {self.describe(error)}{remedy}") from error

    def describe(self, error: BaseException) -> str:
        """Name the store and the error's first cause, which is the plainest, with no password."""
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = str(error).partition("\n")[0][:200]
        return without_password(f"MLflow at {self._place} ({reason})")

    def cell_result(self, folder: Folder) -> CellResult:
        """Read a finished cell's result. The mirror and the report share one reading."""
        changed = folder.result_file.stat().st_mtime_ns
        if self._cell_results.get(folder, (None,))[0] != changed:
            self._cell_results[folder] = changed, folder.cell_result()
        return self._cell_results[folder][1]

    def refresh(self) -> None:
        """Read this folder's experiments and runs again, and delete any second run of one key.

        Restoring an experiment also restores the runs that had been replaced, and a request that
        was sent again may have made a run twice. The newest and fullest run stays.
        """
        ours = [e for e in self.backend.experiments() if e.tags.get("folder") == self._owner]
        self.experiments = {each.name: each for each in ours}
        self.runs: dict[str, dict[str, Run]] = {kind: {} for kind in KINDS}
        runs = self.backend.runs([each.id for each in ours])
        for run in sorted(runs, key=lambda run: (run.started, len(run.tags))):
            kind = run.tags.get("kind", "")
            if kind in KINDS and kind in run.tags:
                earlier = self.runs[kind].get(run.tags[kind])
                # The first release let folders share an experiment, and tagged their runs.
                if earlier and earlier.tags.get("folder") == run.tags.get("folder"):
                    self.backend.delete(earlier)
                self.runs[kind][run.tags[kind]] = run

    def experiment(self, title: str) -> Experiment:
        """Find this folder's experiment, or create or restore it."""
        name = title[:LONGEST_NAME] + (f" [{self._owner[:8]}]" if self._owner else "")
        if name not in self.experiments:
            tags = {OURS: "true", "mlflow.experimentKind": "custom_model_development"}
            tags |= {"folder": self._owner} if self._owner else {}
            self.backend.claim_experiment(name, tags)
            self.refresh()
        return self.experiments[name]

    def tag_experiment(self, experiment: Experiment, key: str, value: str) -> None:
        """Set a tag of an experiment, unless it has that value."""
        if experiment.tags.get(key) != value:
            self.backend.claim_experiment(experiment.name, {key: value})
            experiment.tags[key] = value

    def run(
        self,
        kind: str,
        key: str,
        experiment: str,
        name: str,
        tags: Mapping[str, str] | None = None,
        started: float | None = None,
    ) -> Run:
        """Find the run, or create it."""
        place = self.experiment(experiment).id
        if key not in self.runs[kind]:
            own = {"kind": kind, kind: key, "mlflow.source.name": "recstudy"}
            tags = {**(tags or {}), **own, NAME: name[:LONGEST_NAME]}
            self.runs[kind][key] = self.backend.create(place, milliseconds(started), tags)
        return self.runs[kind][key]

    def delete(self, kind: str, key: str) -> None:
        """Delete a run."""
        self.backend.delete(self.runs[kind][key])
        del self.runs[kind][key]

    def update(
        self,
        run: Run,
        *,
        metrics: Sequence[Point] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, str | None] | None = None,
        status: str | None = None,
        ended: float | None = None,
    ) -> None:
        """Write, in one batch, whatever of this is new. A tag whose value is None is removed.

        `status` is RUNNING, FINISHED, FAILED or KILLED.
        """
        cut = {key: value and value[:LONGEST_TAG] for key, value in (tags or {}).items()}
        changed = {key: value for key, value in cut.items() if run.tags.get(key) != value}
        status = None if status == run.status else status
        if not (metrics or params or changed or status):
            return
        update = Update(
            metrics,
            {key: str(value)[:_LONGEST_PARAM] for key, value in (params or {}).items()},
            {key: value for key, value in changed.items() if value is not None},
            [key for key, value in changed.items() if value is None],
            status,
            None if status in (None, "RUNNING") else milliseconds(ended),
        )
        self.backend.update(run, update)
        run.status = status or run.status
        run.tags |= update.tags
        for key in update.removed_tags:
            del run.tags[key]

    def set_description(self, run: Run, text: str) -> None:
        """Describe a run, unless a user has written a description of their own."""
        text, present = text[:LONGEST_TAG], run.tags.get(DESCRIPTION)
        # The first release described only studies, and kept no hash.
        is_unmarked_study = "described" not in run.tags and run.tags["kind"] == "study"
        if not present or is_unmarked_study or content_key(present) == run.tags.get("described"):
            self.update(run, tags={DESCRIPTION: text, "described": content_key(text)})

    def lost(self, run: Run, name: str) -> bool:
        """Return whether someone removed an artifact that an embedded store keeps as a file."""
        return self.backend.lost(run, name)

    def write(self, run: Run, name: str, content: bytes) -> None:
        """Store an artifact."""
        self.backend.write(run, name, content)

    def read_bytes(self, run: Run, name: str) -> bytes:
        """Download an artifact."""
        return self.backend.read_bytes(run, name)


def _server(uri: str) -> Backend:
    from study.tracking.server import Server  # MLflow takes seconds to import

    return Server(uri)


def _database_file(results: Results, tracking_uri: str | None) -> Path | None:
    """Return the store's SQLite file, or None for a server."""
    if tracking_uri is None:
        return database.default_file(results.root)
    if tracking_uri.startswith(("http://", "https://")):
        return None
    if not tracking_uri.startswith("sqlite:///"):
        raise InputError("--tracking-uri takes a server's http(s):// address, or sqlite:///FILE")
    file = Path(tracking_uri.removeprefix("sqlite:///")).expanduser().resolve()
    if database.on_network(file):
        raise InputError(f"{file} is on a network mount, where SQLite is unsafe; use a local disk")
    return file
