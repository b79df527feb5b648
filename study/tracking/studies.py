"""One summary run a study. It holds the plans, which name the runs of cells and searches."""

import json
from collections.abc import Sequence
from functools import cache, partial

from study.results.records import PlanRecord
from study.results.study_record import StudyRecord, planned_keys, plans_by_study
from study.tracking.cells import read_cell, read_lists, read_ranks
from study.tracking.runs import Run
from study.tracking.searches import read_search
from study.tracking.store import Store
from trainables.storage.files import FORMAT, content_key
from trainables.storage.names import PLANS

EXPERIMENT = "Study tables"


def mirror_plans(store: Store, study: str, plans: Sequence[PlanRecord]) -> None:
    """Make these the study's plans in MLflow, so that a deleted plan leaves its table."""
    run = store.run("study", study, EXPERIMENT, study)
    files = {f"{PLANS}/{plan.dataset}.json": plan for plan in plans}
    version = _version(plans)
    if run.tags.get("version") == version and not any(store.lost(run, name) for name in files):
        return
    for name, plan in files.items():
        store.write(run, name, json.dumps({"format": FORMAT} | plan.as_json(), indent=1).encode())
    for name in store.backend.list_files(run, PLANS):
        if name not in files:
            store.backend.remove(run, name)
    datasets = ", ".join(plan.dataset for plan in plans) or None
    store.update(run, tags={"version": version, "datasets": datasets}, status="FINISHED")


def read_studies(store: Store) -> dict[str, StudyRecord]:
    """Return every study that MLflow holds a plan of, by name.

    The runs' tags say what MLflow holds. A record is downloaded only if the results folder lacks
    that same version of it.
    """
    own_plans, runs = plans_by_study(store.results), store.runs
    cell_of, search_of = cache(partial(read_cell, store)), cache(partial(read_search, store))
    studies = {}
    for name, run in sorted(runs["study"].items()):
        plans = _read_plans(store, run, own_plans.get(name, []))
        if not plans:
            continue
        cell_keys, search_keys = planned_keys(plans)
        cells = {key: runs["cell"][key] for key in cell_keys & runs["cell"].keys()}
        studies[name] = StudyRecord(
            name,
            plans,
            {key: cell_of(key) for key, cell in cells.items() if cell.status == "FINISHED"},
            {key: cell.tags["error"] for key, cell in cells.items() if cell.status == "FAILED"},
            {key: search_of(key) for key in search_keys & runs["search"].keys()},
            partial(read_ranks, store),
            partial(read_lists, store),
        )
    return studies


def _version(plans: Sequence[PlanRecord]) -> str:
    return content_key([plan.as_json() for plan in plans])


def _read_plans(store: Store, run: Run, own: list[PlanRecord]) -> list[PlanRecord]:
    if run.tags.get("version") == _version(own):
        return own
    names = store.backend.list_files(run, PLANS)
    return [PlanRecord.parse(store.read_bytes(run, name), name) for name in names]
