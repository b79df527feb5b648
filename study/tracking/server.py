"""Reads and writes an MLflow tracking server, through MLflow's client."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from study.tracking.runs import NAME, OURS, Experiment, Run, StoreError, Update

_PAGE_SIZE = 5000
_POINTS_BESIDE_TAGS = 800
_PARAMS_BESIDE_TAGS = 100


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise StoreError from error


class Server:
    """The `Backend` of a tracking server."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        with _asking():
            self._client = MlflowClient(uri)

    def batch(self) -> AbstractContextManager[None]:
        return nullcontext()  # a request holds the changes of one run at most

    @_asking()
    def experiments(self) -> list[Experiment]:
        ours = partial(self._client.search_experiments, filter_string=f"tags.{OURS} = 'true'")
        return [Experiment(each.experiment_id, each.name, each.tags) for each in _every_page(ours)]

    @_asking()
    def claim_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            self._client.create_experiment(name, tags=dict(tags))
            return
        if found.lifecycle_stage == "deleted":  # it keeps its name, so no new one can be made
            self._client.restore_experiment(found.experiment_id)
        for key, value in tags.items():
            self._client.set_experiment_tag(found.experiment_id, key, value)

    @_asking()
    def runs(self, experiments: Sequence[str]) -> list[Run]:
        if not experiments:
            return []
        return list(map(_run, _every_page(partial(self._client.search_runs, list(experiments)))))

    @_asking()
    def create(self, experiment: str, started: int, tags: Mapping[str, str]) -> Run:
        return _run(self._client.create_run(experiment, started, dict(tags), tags[NAME]))

    @_asking()
    def update(self, run: Run, update: Update) -> None:
        metrics = [Metric(*point) for point in update.metrics]
        params = [Param(*param) for param in update.params.items()]
        tags = [RunTag(*tag) for tag in update.tags.items()]
        # The client splits a large batch into requests, and would send the tags in the first.
        if len(metrics) > _POINTS_BESIDE_TAGS or len(params) > _PARAMS_BESIDE_TAGS:
            self._client.log_batch(run.id, metrics, params)
            metrics, params = [], []
        self._client.log_batch(run.id, metrics, params, tags)
        for key in update.removed_tags:
            self._client.delete_tag(run.id, key)
        if update.status == "RUNNING":
            self._client.update_run(run.id, update.status)
        elif update.status:
            self._client.set_terminated(run.id, update.status, update.ended)

    @_asking()
    def delete(self, run: Run) -> None:
        self._client.delete_run(run.id)

    def lost(self, run: Run, name: str) -> bool:
        return False  # asking would cost a request for each run, in every command

    def list_files(self, run: Run, folder: str | None = None) -> list[str]:
        with self._artifacts(run) as artifacts:
            return sorted(each.path for each in artifacts.list_artifacts(folder) if not each.is_dir)

    def write(self, run: Run, name: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder, self._artifacts(run) as artifacts:
            file = Path(folder, Path(name).name)
            file.write_bytes(content)
            artifacts.log_artifact(str(file), name.rpartition("/")[0] or None)

    def read_bytes(self, run: Run, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder, self._artifacts(run) as artifacts:
            return Path(artifacts.download_artifacts(name, folder)).read_bytes()

    def remove(self, run: Run, name: str) -> None:
        with self._artifacts(run) as artifacts:
            artifacts.delete_artifacts(name)

    @contextmanager
    def _artifacts(self, run: Run) -> Iterator[ArtifactRepository]:
        # A server may keep artifacts in a bucket, whose client raises its own errors or is missing.
        try:
            yield get_artifact_repository(run.artifact_uri, tracking_uri=self._uri)
        except Exception as error:
            raise StoreError(f"cannot reach the artifacts at {run.artifact_uri}") from error


def _run(found: Any) -> Run:
    info, tags = found.info, dict(found.data.tags)
    return Run(
        info.run_id, info.experiment_id, info.artifact_uri, info.start_time, info.status, tags
    )


def _every_page(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(max_results=_PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return
