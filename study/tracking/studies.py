"""One summary run a study: it holds the plans, and the tables drawn from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from study.display.names import find_row
from study.tracking.store import Run, Store
from trainables.storage.files import read_json

EXPERIMENT = "Study tables"
_LONGEST_TAG = 5000


@dataclass(frozen=True)
class StudyRecord:
    """All that a study's tables and figures are drawn from."""

    name: str
    plans: list[dict[str, Any]]
    results: Mapping[str, dict[str, Any]]
    failures: Mapping[str, str]
    searches: Mapping[str, dict[str, Any]]

    @property
    def not_run(self) -> list[str]:
        """Those of the paper's datasets that have no plan."""
        planned = {plan["dataset"] for plan in self.plans}
        return [name for name in self.plans[0]["paper_datasets"] if name not in planned]

    def against(self, name: str) -> "StudyRecord":
        """With another reference row, wherever a plan has a row of that name."""
        plans = [
            plan
            | {"against": find_row(name, [row["title"] for row in plan["rows"]]) or plan["against"]}
            for plan in self.plans
        ]
        return replace(self, plans=plans)


def mirror_plans(store: Store, folder: Path) -> None:
    """`folder` is a study's `plans`. A plan deleted from it leaves the study's table."""
    name = folder.parent.name
    run = store.run("study", name, EXPERIMENT, name)
    for file in folder.glob("*.json"):
        read_json(file)  # refuses a damaged or newer one
        store.write(run, f"plans/{file.name}", file.read_bytes())
    for stored in store.artifacts(run).list_artifacts("plans"):
        if not (folder.parent / stored.path).exists():
            store.artifacts(run).delete_artifacts(stored.path)
    store.set_status(run, "FINISHED")


def read_study(store: Store, name: str) -> StudyRecord:
    summary = store.runs["study"][name]
    files = sorted(found.path for found in store.artifacts(summary).list_artifacts("plans"))
    plans = [store.read(summary, file) for file in files]
    planned = [cell for plan in plans for row in plan["rows"] for cell in row["cells"]]
    cells = _runs_of(store, "cell", {cell["key"] for cell in planned})
    finished = {key: run for key, run in cells.items() if run.status == "FINISHED"}
    searches = _runs_of(store, "search", {cell.get("search") for cell in planned})
    return StudyRecord(
        name,
        plans,
        {key: store.read(run, "result.json") for key, run in finished.items()},
        {key: run.tags["error"] for key, run in cells.items() if run.status == "FAILED"},
        {key: store.read(run, "search.json") for key, run in searches.items()},
    )


def _runs_of(store: Store, kind: str, keys: set[str]) -> dict[str, Run]:
    return {key: store.runs[kind][key] for key in keys if key in store.runs[kind]}


def stored_outputs(store: Store, name: str) -> list[str]:
    found = store.artifacts(store.runs["study"][name]).list_artifacts()
    return sorted(each.path for each in found if not each.is_dir)


def read_figures(store: Store, name: str) -> dict[str, bytes]:
    """A study's PNG files, as it last published them."""
    run, files = store.runs["study"][name], stored_outputs(store, name)
    return {file: store.read_bytes(run, file) for file in files if file.endswith(".png")}


def publish_page(store: Store, name: str, page: bytes) -> None:
    run = store.run("page", name, EXPERIMENT, name)
    store.write(run, name, page)
    store.set_status(run, "FINISHED")


def publish(store: Store, name: str, files: Mapping[str, bytes]) -> list[str]:
    """Store a study's outputs. Returns the names of earlier outputs that no longer exist."""
    run = store.runs["study"][name]
    stale = [file for file in stored_outputs(store, name) if file not in files]
    for file in stale:
        store.artifacts(run).delete_artifacts(file)
    for file, content in files.items():
        store.write(run, file, content)
    table = files.get("table.md", b"See the figures, under Artifacts.").decode()
    shown = table if len(table) <= _LONGEST_TAG else "The table is `table.md`, under Artifacts."
    store.tag(run, {"mlflow.note.content": shown})
    return stale
