"""A plan's rows, joined with the results of their cells."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from study.display.names import dataset_title
from study.report.statistics.inference import Effect
from study.results.records import PlanRecord, RowRecord
from study.results.study_record import StudyRecord
from trainables.storage.records import CellResult


@dataclass(frozen=True, eq=False)
class RowScores:
    """One row of a table, with the cells of its repeats."""

    study: StudyRecord
    plan: PlanRecord
    row: RowRecord

    @property
    def _keys(self) -> list[str]:
        return [repeat.key for repeat in self.row.cells if repeat.key]

    @cached_property
    def cells(self) -> list[CellResult]:
        """The results of the repeats that have finished."""
        finished = self.study.cells
        return [finished[key] for key in self._keys if key in finished]

    @property
    def failures(self) -> list[str]:
        """The error of each repeat that failed."""
        failed = self.study.failures
        return [failed[key] for key in self._keys if key in failed]

    @property
    def planned(self) -> int:
        """The number of repeats."""
        return len(self.row.cells)

    @property
    def complete(self) -> bool:
        return len(self.cells) == self.planned

    @property
    def capped(self) -> bool:
        return any(cell.capped for cell in self.cells)

    @property
    def one_run(self) -> bool:
        """Every repeat is the same cell, as for a model without a seed on a given split."""
        return self.complete and len(set(self._keys)) == 1

    def values(self, metric: str) -> list[float]:
        """Return the score of each finished repeat that has it."""
        part = self.plan.protocol.scored_part
        scores = (self.study.score(cell, part, metric) for cell in self.cells)
        return [score for score in scores if score is not None]

    def mean(self, metric: str) -> float | None:
        """Return the mean over the repeats, or None if any is missing.

        A mean over fewer would pass for the planned one.
        """
        values = self.values(metric)
        return statistics.fmean(values) if len(values) == self.planned else None

    def std(self, metric: str) -> float | None:
        """Return the sample standard deviation over the repeats, if all are there and can vary."""
        values = self.values(metric)
        if len(values) < self.planned or self.one_run:
            return None
        return statistics.stdev(values)


@dataclass(frozen=True)
class PlanScores:
    """The rows of one plan: one section of a study's table."""

    plan: PlanRecord
    rows: list[RowScores]
    earlier: bool = False
    """A later command replaced the plan."""
    superseded: bool = False
    """Each of its rows also has a later version."""

    @property
    def title(self) -> str:
        return dataset_title(self.plan) + (", earlier" if self.earlier else "")

    @property
    def note(self) -> str:
        """The `note` column of a CSV file."""
        origin = f"earlier: {self.plan.command}" if self.earlier else ""
        return "; ".join(filter(None, [caveats(self.plan), origin]))


def current_scores(record: StudyRecord) -> list[PlanScores]:
    """Return the study's current plan on each dataset, which its claims and figures use."""
    return [PlanScores(plan, _rows(record, plan)) for plan in record.plans]


def all_scores(record: StudyRecord) -> list[PlanScores]:
    """Return the current plans, and after them the earlier ones."""
    found = current_scores(record)
    for current in record.plans:
        for stored, shown in zip(current.earlier, current.with_earlier()[1:], strict=True):
            # `with_earlier` renames just the rows whose title a later row has.
            superseded = all(
                a.title != b.title for a, b in zip(stored.rows, shown.rows, strict=True)
            )
            found.append(PlanScores(shown, _rows(record, shown), True, superseded))
    return found


def _rows(record: StudyRecord, plan: PlanRecord) -> list[RowScores]:
    return [RowScores(record, plan, row) for row in plan.rows]


def contrast(rows: Sequence[RowScores | None], weights: ArrayLike, metric: str) -> Effect | None:
    """Test a weighted sum of the rows, repeat by repeat. Return None until each has a mean."""
    values = []
    for row in rows:
        if row is None or len(scores := row.values(metric)) < row.planned:
            return None
        values.append(scores)
    return Effect.of(np.dot(weights, values).tolist())


def caveats(plan: PlanRecord) -> str:
    """Return what a reader must know of a plan's scores, in a few words."""
    data = "synthetic data" if plan.synthetic else ""
    return "; ".join(filter(None, [data, plan.protocol.mark]))


def recipe_columns(plan: PlanRecord) -> dict[str, str]:
    """Return the plan's recipe and kind of validation. The first release recorded neither."""
    columns: dict[str, str] = {}
    if "recipe" in plan.model_fields_set:
        columns["recipe"] = plan.recipe
    if plan.validation:
        columns["validation_split"] = plan.validation
    return columns
