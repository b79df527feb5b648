"""The methods that compete, each with its search."""

from dataclasses import dataclass, replace
from pathlib import Path

import search_spaces
from search_spaces.schema.ranges import Range
from search_spaces.schema.study import MethodEntry, parse_method, read_study
from study.datasets.dataset import Dataset
from study.planning.options import Options
from study.planning.plan import Plan
from study.planning.repeats import PlannedRow
from study.planning.requests import Request, check_folder_name
from study.planning.rows import rows_of
from study.search.search import Search
from trainables.data import Split

STUDY = "best"
METHODS_FILE = Path(search_spaces.__file__).with_name("best.toml")
BASELINES = ("Popularity", "RecentPopularity", "ItemKNN", "EASE")
RECENCY = "time.recency"

# Where a search of the recency starts, and its range. Ages along a whole log need a steeper fall
# than ages along each user's history.
_ALONG_THE_LOG = 4, Range(low=0.5, high=40, log=True)
_ALONG_A_HISTORY = 2, Range(low=0.5, high=5, log=True)


@dataclass(frozen=True, eq=False)
class Entrant:
    """One method, with or without recency weights."""

    label: str
    group: str
    search: Search
    has_weighted_twin: bool = False


def request_for(dataset: Dataset, options: Options, time_blind: bool) -> Request:
    """Return the study whose rows are the built-in methods that suit the data, and any added."""
    if options.name is not None:
        check_folder_name(options.name)
    study = read_study(METHODS_FILE)
    added = [MethodEntry(method=name, group=name) for name in options.add]
    own = {parse_method(entry.method).name for entry in study.methods} | {"Blend"}
    methods = [*study.methods, *(each for each in added if _name(each) not in own)]
    if time_blind or dataset.order is None:
        methods = [each for each in methods if not parse_method(each.method).uses_order]
    study = study.model_copy(update={"methods": methods, "select_on": options.select_on})
    options = replace(options, add=(), seeds=1, trials=1)
    return Request(STUDY, STUDY, study, rows_of(study, options), options)


def entrants_of(plan: Plan, timed: Split | None) -> list[Entrant]:
    """Return an entrant for each row. Given `timed` data, its twin with recency weights follows."""
    entrants = []
    for row in plan.rows:
        search = _search_of(row)
        method = search.method
        has_twin = timed is not None and method.takes_weights and row.row.label != "Popularity"
        entrants.append(Entrant(row.row.label, row.row.group, search, has_twin))
        if timed is not None and has_twin:
            start, span = _ALONG_THE_LOG if plan.dataset.split == "time" else _ALONG_A_HISTORY
            label, data = f"{row.row.label} with recency", timed.selection
            weighted = method.with_settings({RECENCY: start})
            first = replace(search.first, method=weighted, data_hash=data.fingerprint)
            ranges, display = {**search.ranges, RECENCY: span}, {**search.display, "label": label}
            twin = Search(first, ranges, lambda: timed.selection, display)
            entrants.append(Entrant(label, row.row.group, twin))
    return entrants


def _search_of(row: PlannedRow) -> Search:
    """Return the row's search. One with nothing to search has a single trial."""
    (repeat,) = row.repeats
    cell = repeat.untuned
    display = {"label": cell.label, "dataset": cell.dataset, "synthetic": cell.synthetic}
    display["split_seed"] = repeat.split_seed
    search = repeat.search or Search(cell.selection, {}, lambda: data, display)
    data = repeat.load_split().selection
    return search


def _name(entry: MethodEntry) -> str:
    return parse_method(entry.method).name
