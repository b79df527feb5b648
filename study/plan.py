"""A study, a dataset and the options -> cells."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.stored import has_settings
from search_spaces.study import Study
from study.datasets.dataset import Dataset
from study.datasets.splits import default_split_seed, split_for_ranking
from study.options import Options
from study.rows import Resolved, Row, is_wanted, resolve
from trainables.cell import Cell
from trainables.data import Split


@dataclass(frozen=True)
class Request:
    """A study as one command runs it."""

    name: str
    command: str
    study: Study
    rows: Sequence[Row]
    options: Options

    @property
    def folder_name(self) -> str:
        return self.name + self.options.suffix


@dataclass(frozen=True)
class Repeat:
    """One seed of one row."""

    seed: int
    split_seed: int
    split: Split
    cell: Cell


@dataclass(frozen=True)
class PlannedRow:
    row: Row
    resolved: Resolved
    repeats: Sequence[Repeat]


@dataclass(frozen=True)
class Plan:
    request: Request
    dataset: Dataset
    rows: Sequence[PlannedRow]

    def wanted(self) -> list[Repeat]:
        """What this command trains: `--only` limits that, and not the plan."""
        rows = [row for row in self.rows if is_wanted(row.row, self.request.options)]
        return [repeat for row in rows for repeat in row.repeats]

    def record(self) -> dict[str, Any]:
        """All that a report needs besides the cells' results."""
        request, dataset = self.request, self.dataset
        study, options = request.study, request.options
        return {
            "study": request.folder_name,
            "title": study.title or request.name,
            "source": study.source,
            "command": f"python -m study.run {request.command} {options.flags(dataset.name)}",
            **dataset.tags,
            "statistics": dataset.statistics(),
            "has_settings": has_settings(dataset.name),
            "protocol": options.protocol,
            "set": dict(options.settings),
            "metrics": study.metrics,
            "rows": [self._row_record(row) for row in self.rows],
        }

    def _row_record(self, planned: PlannedRow) -> dict[str, Any]:
        row, request = planned.row, self.request
        paper = request.study.paper.get(self.dataset.name, {})
        comparable = request.options.protocol != "validation-only" and not row.swept
        figures = {label.lower(): values for label, values in paper.items() if comparable}
        return {
            "label": row.label,
            "swept": dict(row.swept),
            "paper": figures.get(row.label.lower(), {}),
            "guesses": planned.resolved.guesses,
            "notes": planned.resolved.notes,
            "cells": [
                {"seed": repeat.seed, "split_seed": repeat.split_seed, "key": repeat.cell.key}
                for repeat in planned.repeats
            ],
        }


class Planner:
    """Plans studies on one dataset, making each of its splits once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._split = functools.cache(functools.partial(split_for_ranking, dataset))

    def plan(self, request: Request) -> Plan:
        return Plan(request, self.dataset, [self._row(request, row) for row in request.rows])

    def _row(self, request: Request, row: Row) -> PlannedRow:
        dataset, options = self.dataset, request.options
        resolved = resolve(row, dataset.name, request.study, options)
        repeats = []
        for seed in range(options.seeds):
            pinned = resolved.split_seed
            split_seed = default_split_seed(dataset, seed) if pinned is None else pinned
            split = self._split(split_seed)
            display = {"label": row.title, **dataset.tags}
            cell = Cell.of(resolved.method, split, seed, options.protocol, **display)
            repeats.append(Repeat(seed, split_seed, split, cell))
        return PlannedRow(row, resolved, repeats)
