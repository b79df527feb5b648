"""A study with the results of its cells and searches: all that a report is drawn from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from study.display.names import find_row
from study.results.folder import Results
from study.results.plans import read_plans
from study.results.records import PlanRecord, RepeatRecord, SearchRecord
from trainables.metrics import Ranks
from trainables.metrics.lists import TopLists
from trainables.metrics.measure import OwnMetrics
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.storage.records import CellResult, Part


@dataclass(frozen=True)
class StudyRecord:
    """A study's plans, one a dataset, and what has come of them. The mappings go by key."""

    name: str
    plans: list[PlanRecord]
    cells: Mapping[str, CellResult]
    """The finished ones."""
    failures: Mapping[str, str] = field(default_factory=dict)
    searches: Mapping[str, SearchRecord] = field(default_factory=dict)
    read_ranks: Callable[[str], Mapping[Part, Ranks]] = lambda key: {}
    read_lists: Callable[[str], TopLists | None] = lambda key: None
    own_metrics: OwnMetrics = field(default_factory=dict)

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """Where a report keeps what it has computed from the ranks and lists."""
        return {}

    @property
    def not_run(self) -> list[str]:
        """Those of the paper's datasets that have no plan."""
        planned = {plan.dataset for plan in self.plans}
        return [name for name in self.plans[0].paper_datasets if name not in planned]

    @property
    def version(self) -> str:
        """A hash that changes whenever a plan, a cell or a search does."""
        return content_key(
            [
                [plan.as_json() for plan in self.plans],
                {key: cell.finished for key, cell in self.cells.items()},
                dict(self.failures),
                {key: search.as_json() for key, search in self.searches.items()},
            ]
        )

    def with_plans(self, change: Callable[[PlanRecord], PlanRecord]) -> "StudyRecord":
        """Return the study with each plan changed, the earlier ones too."""
        plans = [
            change(plan).replace(earlier=list(map(change, plan.earlier))) for plan in self.plans
        ]
        return replace(self, plans=plans)

    def against(self, name: str) -> "StudyRecord":
        """Return the study with another reference row, wherever a plan has a row of that name."""

        def changed(plan: PlanRecord) -> PlanRecord:
            title = find_row(name, [row.title for row in plan.rows])
            return plan.replace(against=title or plan.against)

        return self.with_plans(changed)


def planned_keys(plans: Iterable[PlanRecord]) -> tuple[set[str], set[str]]:
    """Return the keys of the cells, and of the searches, in these plans and their earlier ones."""
    repeats: list[RepeatRecord] = []
    for plan in plans:
        for each in (plan, *plan.earlier):
            repeats += each.repeats()
    cells = {repeat.key for repeat in repeats if repeat.key}
    return cells, {repeat.search for repeat in repeats if repeat.search}


def plans_by_study(results: Results) -> dict[str, list[PlanRecord]]:
    """Return the current plans of each study. A study whose plans were all deleted has none."""
    found: dict[str, list[PlanRecord]] = {each.parent.name: [] for each in results.plan_folders()}
    for plan in read_plans(results):
        found[plan.study].append(plan)
    return found


def studies_in_folder(results: Results) -> dict[str, StudyRecord]:
    """Read every study from a results folder's own files, without MLflow."""
    readers = (
        lambda key: Folder.of_cell(results.root, key).ranks(),
        lambda key: Folder.of_cell(results.root, key).lists(),
    )
    studies = {}
    for name, plans in plans_by_study(results).items():
        cell_keys, search_keys = planned_keys(plans)
        cells, failures = {}, {}
        for key in cell_keys:
            folder = Folder.of_cell(results.root, key)
            if folder.finished:
                cells[key] = folder.cell_result()
            elif error := folder.error():
                failures[key] = error.message
        files = {key: results.search_file(key) for key in search_keys}
        searches = {key: SearchRecord.read(file) for key, file in files.items() if file.exists()}
        if plans:
            studies[name] = StudyRecord(name, plans, cells, failures, searches, *readers)
    return studies
