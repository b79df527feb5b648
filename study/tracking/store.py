"""An MLflow store, seen as runs that each have a kind and a key."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy.exc import SQLAlchemyError

from study.display.names import without_password
from study.results.folder import Results
from study.tracking import database
from trainables.errors import InputError

STORE_ERRORS = (MlflowException, SQLAlchemyError, sqlite3.Error, OSError)
KINDS = ("cell", "study", "search", "trial", "page")
"""A run carries its key in the tag named after its kind."""
LONGEST_ERROR = 1000

_LONGEST_NAME = 240  # PostgreSQL and MySQL hold a run's name in 250 characters
_PAGE_SIZE = 5000


@dataclass
class Run:
    """What is known here of an MLflow run."""

    id: str
    artifact_uri: str
    status: str
    tags: dict[str, str]


class Store:
    """The runs of one results folder, in its own store or in one that it shares.

    On a shared store each folder has its own experiments, whose names end with the start of its
    id. So it needs no rights to anyone else's, and never changes them.
    """

    def __init__(self, results: Results, tracking_uri: str | None = None) -> None:
        self.results = results
        self.file = _database_file(results, tracking_uri)
        self.uri = database.sqlite_uri(self.file) if self.file else str(tracking_uri)
        shared = tracking_uri is not None and self.file != database.default_file(results.root)
        self._owner = results.id if shared else None
        self._artifact_folder = database.artifact_folder(self.file) if self.file else None
        try:
            if self.file:
                database.prepare(self.file)
            self.client = MlflowClient(self.uri)
            self.refresh()
        except STORE_ERRORS as error:
            remedy = "; if it is damaged, delete it and it is rebuilt" if self.file else ""
            raise InputError(f"cannot open {self.describe(error)}{remedy}") from error

    def describe(self, error: BaseException) -> str:
        """Name the store and the error's first cause, which is the plainest, with no password."""
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = str(error).partition("\n")[0][:200]
        return without_password(f"MLflow at {self.file or self.uri} ({reason})")

    def refresh(self) -> None:
        """Read this folder's experiments and runs again, and delete any second run of one key.

        Restoring an experiment also restores the runs that had been replaced, and a request that
        was sent again may have made a run twice. The newest and fullest run stays.
        """
        ours = f"tags.{database.OURS} = 'true'"
        self.experiments = {
            found.name: found.experiment_id
            for found in _every_page(partial(self.client.search_experiments, filter_string=ours))
            if found.tags.get("folder") == self._owner
        }
        self.runs: dict[str, dict[str, Run]] = {kind: {} for kind in KINDS}
        if not self.experiments:
            return
        runs = _every_page(partial(self.client.search_runs, list(self.experiments.values())))
        for found in sorted(runs, key=lambda run: (run.info.start_time, len(run.data.tags))):
            tags, info = found.data.tags, found.info
            kind = tags.get("kind", "")
            if kind in KINDS and kind in tags:
                earlier = self.runs[kind].get(tags[kind])
                # The first release let folders share an experiment, and tagged their runs.
                if earlier and earlier.tags.get("folder") == tags.get("folder"):
                    self.delete(kind, tags[kind])
                run = Run(info.run_id, info.artifact_uri, info.status, dict(tags))
                self.runs[kind][tags[kind]] = run

    def _experiment(self, title: str) -> str:
        name = title[:_LONGEST_NAME] + (f" [{self._owner[:8]}]" if self._owner else "")
        if name in self.experiments:
            return self.experiments[name]
        tags = {database.OURS: "true"} | ({"folder": self._owner} if self._owner else {})
        found = self.client.get_experiment_by_name(name)
        if found is None:
            tags["mlflow.experimentKind"] = "custom_model_development"
            root = self._artifact_folder.as_uri() if self._artifact_folder else None
            self.experiments[name] = self.client.create_experiment(name, root, tags)
            return self.experiments[name]
        if found.lifecycle_stage == "deleted":  # it keeps its name, so no new one can be made
            self.client.restore_experiment(found.experiment_id)
        for key, value in tags.items():
            self.client.set_experiment_tag(found.experiment_id, key, value)
        self.refresh()
        return found.experiment_id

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
        experiment_id = self._experiment(experiment)
        if key not in self.runs[kind]:
            tags = {"kind": kind, kind: key, "mlflow.source.name": "recstudy", **(tags or {})}
            info = self.client.create_run(
                experiment_id, milliseconds(started), tags, name[:_LONGEST_NAME]
            ).info
            self.runs[kind][key] = Run(info.run_id, info.artifact_uri, info.status, tags)
        return self.runs[kind][key]

    def delete(self, kind: str, key: str) -> None:
        """Delete a run."""
        self.client.delete_run(self.runs[kind][key].id)
        del self.runs[kind][key]

    def log(self, run: Run, metrics: list[Metric], params: Mapping[str, Any] | None = None) -> None:
        """Add metrics and parameters to a run."""
        listed = [Param(key, str(value)) for key, value in (params or {}).items()]
        self.client.log_batch(run.id, metrics, listed)

    def tag(self, run: Run, tags: Mapping[str, str]) -> None:
        """Set those of the tags that differ from the run's."""
        changed = {key: value for key, value in tags.items() if run.tags.get(key) != value}
        if changed:
            self.client.log_batch(run.id, tags=[RunTag(*tag) for tag in changed.items()])
            run.tags |= changed

    def untag(self, run: Run, key: str) -> None:
        """Remove a tag, if the run has it."""
        if key in run.tags:
            self.client.delete_tag(run.id, key)
            del run.tags[key]

    def set_status(self, run: Run, status: str, ended: float | None = None) -> None:
        """Mark a run as RUNNING, FINISHED, FAILED or KILLED."""
        if status == run.status:
            return
        if status == "RUNNING":
            self.client.update_run(run.id, status)
        else:
            self.client.set_terminated(run.id, status, milliseconds(ended))
        run.status = status

    def lost(self, run: Run, name: str) -> bool:
        """Return whether someone removed an artifact that an embedded store keeps as a file."""
        folder = self._artifact_folder
        if folder is None or not run.artifact_uri.startswith(folder.as_uri()):
            return False
        return not (folder / run.id / "artifacts" / name).exists()

    def list_files(self, run: Run, folder: str | None = None) -> list[str]:
        """Return the paths of the artifacts at the top of a run, or in one of its folders."""
        with self._artifacts(run) as artifacts:
            return sorted(each.path for each in artifacts.list_artifacts(folder) if not each.is_dir)

    def write(self, run: Run, name: str, content: bytes) -> None:
        """Store an artifact."""
        with tempfile.TemporaryDirectory() as folder, self._artifacts(run) as artifacts:
            file = Path(folder, Path(name).name)
            file.write_bytes(content)
            artifacts.log_artifact(str(file), name.rpartition("/")[0] or None)

    def read_bytes(self, run: Run, name: str) -> bytes:
        """Download an artifact."""
        with tempfile.TemporaryDirectory() as folder, self._artifacts(run) as artifacts:
            return Path(artifacts.download_artifacts(name, folder)).read_bytes()

    def remove(self, run: Run, name: str) -> None:
        """Delete an artifact."""
        with self._artifacts(run) as artifacts:
            artifacts.delete_artifacts(name)

    @contextmanager
    def _artifacts(self, run: Run) -> Iterator[ArtifactRepository]:
        # A server may keep artifacts in a bucket, whose client raises its own errors or is missing.
        try:
            yield get_artifact_repository(run.artifact_uri, tracking_uri=self.uri)
        except Exception as error:
            raise MlflowException(f"cannot reach the artifacts at {run.artifact_uri}") from error


def _every_page(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(max_results=_PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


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


def milliseconds(seconds: float | None) -> int:
    """Return a time as MLflow stores it. None means now."""
    return int((time.time() if seconds is None else seconds) * 1000)
