"""Keeps MLflow in step with a results folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

from study.display.console import messages
from study.display.waiting import counted
from study.results.folder import Results
from study.results.plans import read_plans
from study.results.study_record import plans_by_study
from study.tracking import views
from study.tracking.cells import mirror_cell
from study.tracking.labels import label_runs
from study.tracking.runs import STORE_ERRORS
from study.tracking.searches import mirror_search
from study.tracking.store import Store
from study.tracking.studies import EXPERIMENT, mirror_plans
from trainables.errors import Fault
from trainables.storage.folder import Folder
from trainables.storage.names import SEARCH

_SECONDS_BETWEEN_COPIES = 2


@contextmanager
def opened(results: Results, tracking_uri: str | None) -> Iterator[Store]:
    """Lock the folder and open its store. If the store fails meanwhile, raise one plain error."""
    with results.locked():
        store = Store(results, tracking_uri)
        try:
            yield store
        except STORE_ERRORS as error:
            raise Fault(
                f"cannot write to the results folder or to {store.describe(error)}; no finished "
                "cell is lost, and the same command goes on from here"
            ) from error


def mirror_all(store: Store) -> None:
    """Bring every run up to date. Call it only while nothing is training."""
    studies = plans_by_study(store.results)
    with store.backend.batch():
        for folder in counted(store.results.cell_folders(), "Copying cells into MLflow"):
            mirror_cell(store, folder, running=False)
        for run in store.runs["cell"].values():
            if run.status == "RUNNING":  # its folder is gone
                store.update(run, status="KILLED")
        for file in counted(store.results.search_files(), "Copying searches into MLflow"):
            mirror_search(store, file, running=False)
        label_runs(store, [plan for plans in studies.values() for plan in plans])
        for study, plans in studies.items():
            mirror_plans(store, study, plans)
        for experiment in store.experiments.values():
            if not experiment.name.startswith(EXPERIMENT):
                views.save_view(store, experiment, "scores", "Scores", views.scores_view())


class LiveMirror:
    """Copies changed cells from a thread, so that a slow or absent MLflow never delays training."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._changed: set[Path] = set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._copy_until_stopped, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self._stop.set()
        self._thread.join()
        # An interruption matters more than a store that is away.
        with suppress(*STORE_ERRORS) if error else nullcontext():
            self._store.refresh()
            mirror_all(self._store)

    def notice(self, path: Path) -> None:
        """Hear that a cell's folder or a search's summary has changed."""
        self._changed.add(path)

    def _copy_until_stopped(self) -> None:
        behind = False
        while not self._stop.wait(_SECONDS_BETWEEN_COPIES):
            changed = self._changed.copy()
            self._changed -= changed
            try:
                if behind:
                    self._store.refresh()  # a request may have been carried out but not answered
                with self._store.backend.batch():
                    self._copy(changed)
                behind = False
            except Exception as error:
                self._changed |= changed
                if not behind:
                    messages.print(
                        f"cannot write to {self._store.describe(error)}; "
                        "training goes on, and MLflow catches up when it can"
                    )
                behind = True

    def _copy(self, changed: set[Path]) -> None:
        store, runs = self._store, self._count_runs()
        for path in changed:
            if self._stop.is_set():
                return
            if path.name == SEARCH:
                mirror_search(store, path, running=True)
            else:
                mirror_cell(store, Folder(path), running=True)
        if self._count_runs() != runs:
            label_runs(store, read_plans(store.results))

    def _count_runs(self) -> int:
        return sum(map(len, self._store.runs.values()))
