"""A study, a dataset and the options -> cells."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.schema.ranges import Range
from search_spaces.schema.study import Study
from study.datasets.dataset import Dataset
from study.datasets.splits import SPLITTERS, default_split_seed
from study.planning.options import Options
from study.planning.rows import NEGATIVE_ROWS, Resolved, Row, is_wanted, ranges_for, resolve
from study.search.search import Search, winner
from trainables.cell import Cell
from trainables.data import Split, Task
from trainables.errors import InputError, match_name
from trainables.evaluation import METRICS


@dataclass(frozen=True)
class Request:
    """A study as one command runs it."""

    name: str
    command: str
    study: Study
    rows: Sequence[Row]
    options: Options
    space: Mapping[str, Range] = field(default_factory=dict)

    @property
    def folder_name(self) -> str:
        tuned = "-tuned" if self.options.trials and self.name != "search" else ""
        return self.name + tuned + self.options.suffix


@dataclass(frozen=True)
class Repeat:
    """One seed of one row."""

    seed: int
    split_seed: int
    split: Split
    cell: Cell | None
    """None while its search has no winner."""
    search: Search | None = None
    winner: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    resolved: Resolved
    repeats: Sequence[Repeat]


@dataclass(frozen=True)
class Plan:
    planner: "Planner"
    request: Request
    task: Task
    rows: Sequence[PlannedRow]

    def wanted(self) -> list[Repeat]:
        """What this command trains: `--only` limits that, and not the plan."""
        rows = [row for row in self.rows if is_wanted(row.row, self.request.options)]
        return [repeat for row in rows for repeat in row.repeats]

    def with_winners(self) -> "Plan":
        return self.planner.plan(self.request) if self.request.options.trials else self


class Planner:
    """Plans studies on one dataset, making each of its splits once."""

    def __init__(self, dataset: Dataset, results: Path) -> None:
        self.dataset, self.results = dataset, results
        self._split = functools.cache(lambda task, seed: SPLITTERS[task](dataset, seed))

    def plan(self, request: Request) -> Plan:
        task = self._task(request)
        for metric in [
            *request.study.metrics,
            *filter(None, (c.metric for c in request.study.claim)),
        ]:
            match_name(f"metric for a {task} task:", metric, METRICS[task])
        rows = [self._row(request, row, task) for row in request.rows]
        _check_negative_rows(rows, task)
        return Plan(self, request, task, rows)

    def _task(self, request: Request) -> Task:
        dataset = self.dataset
        on_graph = [row.label for row in request.rows if row.method.needs_graph]
        if on_graph:
            dataset.require_graph(on_graph[0])
        default: Task = "labelled" if on_graph and dataset.negatives else "ranking"
        return request.options.task or request.study.task or default

    def _row(self, request: Request, row: Row, task: Task) -> PlannedRow:
        dataset, options = self.dataset, request.options
        resolved = resolve(row, dataset, task, request.study, options)
        ranges = ranges_for(row, resolved.method, request.space, options)
        if task == "labelled":  # every row has one negative a positive, as cross-entropy has
            ranges.pop("loss.negatives", None)
        display = {"label": row.title, **dataset.tags}
        searches: dict[int, Search] = {}
        repeats, seeded = [], row.method.parts["encoder"].cls.seeded
        for seed in range(options.seeds):
            pinned = resolved.split_seed
            split_seed = default_split_seed(dataset, seed) if pinned is None else pinned
            split = self._split(task, split_seed)
            if not ranges:
                cell = Cell.of(resolved.method, split, seed * seeded, options.protocol, **display)
                repeats.append(Repeat(seed, split_seed, split, cell))
                continue
            # One split's validation rows are another's test rows, so each has its own search.
            about = display | {"split_seed": split_seed}
            new = Search(resolved.method, ranges, seed, split.selection, about)
            search = searches.setdefault(split_seed, new)
            best = winner(search.summary(self.results), options.trials)
            method = resolved.method.with_settings(best["values"] if best else {})
            tuned = display | {"label": f"{row.title} tuned"}
            cell = Cell.of(method, split, seed * seeded, options.protocol, **tuned)
            repeats.append(Repeat(seed, split_seed, split, cell if best else None, search, best))
        return PlannedRow(row, resolved, repeats)


def _check_negative_rows(rows: Sequence[PlannedRow], task: Task) -> None:
    """It moves AUC more than any model does, so rows that differ in it would not compare."""
    settings = [row.resolved.method.settings() for row in rows]
    kinds = {each[NEGATIVE_ROWS] for each in settings if NEGATIVE_ROWS in each}
    if len(kinds) > 1:
        raise InputError(f"{NEGATIVE_ROWS} must be the same for all rows, so that they compare")
    shared = any(each.get("loss.negatives", 1) != 1 for each in settings)
    if kinds == {"fixed"} and (task != "labelled" or shared):
        raise InputError(f"{NEGATIVE_ROWS}=fixed needs the labelled task and loss.negatives=1")
