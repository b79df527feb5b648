"""Reads and writes a results folder's plans. A new plan keeps the finished rows of an old one."""

from collections.abc import Sequence
from pathlib import Path

from study.results.folder import Results
from study.results.records import PlanRecord, RowRecord
from trainables.storage import names
from trainables.storage.folder import Folder


def read_plans(results: Results) -> list[PlanRecord]:
    """Return the current plan of each study on each dataset."""
    files = [file for folder in results.plan_folders() for file in sorted(folder.glob("*.json"))]
    return [_read(file) for file in files]


def every_plan(results: Results) -> list[PlanRecord]:
    """Return the current plans and those that they replaced."""
    return [each for plan in read_plans(results) for each in _newest_first(plan)]


def save_plan(results: Results, plan: PlanRecord) -> None:
    """Make this the current plan of its study and dataset."""
    _write(results, [plan, *_stored(results, plan)])


def add_plan(results: Results, plan: PlanRecord) -> None:
    """Add another folder's plan behind the current one, or as the current one if there is none."""
    _write(results, [*_stored(results, plan), *_newest_first(plan)])


def _file(results: Results, plan: PlanRecord) -> Path:
    return results.root / plan.study / names.PLANS / f"{plan.dataset}.json"


def _read(file: Path) -> PlanRecord:
    """A plan is named by where it lies, so a study's folder may be renamed."""
    place = {"study": file.parents[1].name, "dataset": file.stem}
    plan = PlanRecord.read(file)
    return plan.replace(**place, earlier=[each.replace(**place) for each in plan.earlier])


def _stored(results: Results, plan: PlanRecord) -> list[PlanRecord]:
    file = _file(results, plan)
    return _newest_first(_read(file)) if file.exists() else []


def _newest_first(plan: PlanRecord) -> list[PlanRecord]:
    return [plan.replace(earlier=[]), *plan.earlier]


def _write(results: Results, plans: Sequence[PlanRecord]) -> None:
    """Store the first plan, and of the others each row that holds work which no newer row has."""
    current, *older = plans
    known = {key for repeat in current.repeats() for key in (repeat.key, repeat.search)}
    earlier = []
    for plan in older:
        if rows := [row for row in plan.rows if _work_of(row, results) - known]:
            earlier.append(plan.replace(rows=rows))
            known.update(key for row in rows for key in _work_of(row, results))
    current.replace(earlier=earlier).write(_file(results, current))


def _work_of(row: RowRecord, results: Results) -> set[str]:
    """Return the keys of a row's finished cells, and of its searches that have begun."""
    cells = {repeat.key for repeat in row.cells if repeat.key}
    searches = {repeat.search for repeat in row.cells if repeat.search}
    finished = {key for key in cells if Folder.of_cell(results.root, key).finished}
    return finished | {key for key in searches if (results.root / names.SEARCHES / key).exists()}
