"""An MLflow store, seen as runs that each have a kind and a key."""

import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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


@dataclass
class Run:
    id: str
    artifact_uri: str
    status: str
    tags: dict[str, str]


class Store:
    def __init__(self, results: Results, tracking_uri: str | None = None) -> None:
        self.results = results
        self._folder_id = results.id
        self._only_ours = f"tags.folder = '{self._folder_id}'" if tracking_uri else ""
        self.file = _database_file(results, tracking_uri)
        self.uri = database.sqlite_uri(self.file) if self.file else str(tracking_uri)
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
        """The first cause, which is the plainest, and never a password."""
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = str(error).partition("\n")[0][:200]
        return without_password(f"MLflow at {self.file or self.uri} ({reason})")

    def refresh(self) -> None:
        experiments = self.client.search_experiments(filter_string=f"tags.{database.OURS} = 'true'")
        self.experiments = {found.name: found.experiment_id for found in experiments}
        self.runs: dict[str, dict[str, Run]] = {kind: {} for kind in KINDS}
        for found in self._search():
            tags, info = found.data.tags, found.info
            kind = tags.get("kind", "")
            if kind in KINDS and kind in tags:
                run = Run(info.run_id, info.artifact_uri, info.status, dict(tags))
                self.runs[kind][tags[kind]] = run

    def _search(self) -> Iterator[Any]:
        token = None
        while self.experiments:
            page = self.client.search_runs(
                list(self.experiments.values()),
                self._only_ours,
                max_results=5000,
                page_token=token,
            )
            yield from page
            if not (token := page.token):
                return

    def _experiment(self, name: str) -> str:
        if name not in self.experiments:
            found = self.client.get_experiment_by_name(name)
            if found is None:
                tags = {database.OURS: "true", "mlflow.experimentKind": "custom_model_development"}
                root = self._artifact_folder.as_uri() if self._artifact_folder else None
                identifier = self.client.create_experiment(name, root, tags)
            else:
                identifier = found.experiment_id
                if found.lifecycle_stage == "deleted":
                    self.client.restore_experiment(identifier)
                self.client.set_experiment_tag(identifier, database.OURS, "true")
            self.experiments[name] = identifier
            if found is not None:
                self.refresh()
        return self.experiments[name]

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
            tags = {"kind": kind, kind: key, "folder": self._folder_id, **(tags or {})}
            tags["mlflow.source.name"] = "recstudy"
            info = self.client.create_run(experiment_id, milliseconds(started), tags, name).info
            self.runs[kind][key] = Run(info.run_id, info.artifact_uri, info.status, tags)
        return self.runs[kind][key]

    def delete(self, kind: str, key: str) -> None:
        self.client.delete_run(self.runs[kind][key].id)
        del self.runs[kind][key]

    def log(self, run: Run, metrics: list[Metric], params: Mapping[str, Any] | None = None) -> None:
        listed = [Param(key, str(value)) for key, value in (params or {}).items()]
        self.client.log_batch(run.id, metrics, listed)

    def tag(self, run: Run, tags: Mapping[str, str]) -> None:
        changed = {key: value for key, value in tags.items() if run.tags.get(key) != value}
        if changed:
            self.client.log_batch(run.id, tags=[RunTag(*tag) for tag in changed.items()])
            run.tags |= changed

    def set_status(self, run: Run, status: str, ended: float | None = None) -> None:
        if status == run.status:
            return
        if status == "RUNNING":
            self.client.update_run(run.id, status)
        else:
            self.client.set_terminated(run.id, status, milliseconds(ended))
        run.status = status

    def artifacts(self, run: Run) -> ArtifactRepository:
        return get_artifact_repository(run.artifact_uri, tracking_uri=self.uri)

    def lost(self, run: Run, name: str) -> bool:
        """Whether someone removed an artifact that the embedded store keeps as a plain file."""
        folder = self._artifact_folder
        if folder is None or not run.artifact_uri.startswith(folder.as_uri()):
            return False
        return not (folder / run.id / "artifacts" / name).exists()

    def write(self, run: Run, name: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, Path(name).name)
            file.write_bytes(content)
            self.artifacts(run).log_artifact(str(file), name.rpartition("/")[0] or None)

    def read_bytes(self, run: Run, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self.artifacts(run).download_artifacts(name, folder)).read_bytes()

    def read(self, run: Run, name: str) -> dict[str, Any]:
        return json.loads(self.read_bytes(run, name))


def _database_file(results: Results, tracking_uri: str | None) -> Path | None:
    """None for a server."""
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
    return int((time.time() if seconds is None else seconds) * 1000)
