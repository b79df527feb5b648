"""A plan's rows, joined with the results of their cells."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from search_spaces.schema.outputs import Unit
from study.display.names import dataset_title
from study.report.groups import Grouping
from study.report.measures import RowMeasures, row_measures
from study.report.statistics.inference import Effect
from study.results.records import PlanRecord, RowRecord
from study.results.study_record import StudyRecord
from trainables.metrics import COSTS
from trainables.storage.records import CellResult, Part

ORDER = "[order]"


def order_mark(*versions: RowRecord) -> str:
    """Return what follows a row's name, wherever it is shown, if it uses the order of the pairs."""
    return f" {ORDER}" if any(row.uses_order for row in versions) else ""


def marked_title(row: RowRecord) -> str:
    """Return a row's title, with its mark if it uses the order of the pairs."""
    return row.title + order_mark(row)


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
        """Whether every repeat has finished."""
        return len(self.cells) == self.planned

    @property
    def capped(self) -> bool:
        """Whether the cap on epochs ended a repeat that was still improving."""
        return any(cell.cut_short for cell in self.cells)

    @property
    def one_run(self) -> bool:
        """Every repeat is the same cell, as for a model without a seed on a given split."""
        return self.complete and len(set(self._keys)) == 1

    @property
    def seedless(self) -> bool:
        """Several repeats were asked for, and they cannot differ."""
        return self.one_run and self.planned > 1

    @cached_property
    def measures(self) -> RowMeasures:
        """What the ranks and lists of the finished repeats give."""
        return row_measures(self.study, self.plan, [cell.key for cell in self.cells])

    def score(self, cell: CellResult, part: Part, metric: str) -> float | None:
        """Return a cell's score, or None if it has neither that score nor the arrays for it."""
        if metric in COSTS:
            return cell.cost(metric) if part == self.plan.protocol.scored_part else None
        if metric in cell.scores(part):
            return cell.scores(part)[metric]
        return self.measures.scores.get((cell.key, part, metric))

    def values(self, metric: str) -> list[float]:
        """Return the score of each finished repeat that has it."""
        scores = (self.score(cell, self.plan.protocol.scored_part, metric) for cell in self.cells)
        return [score for score in scores if score is not None]

    def group_values(self, grouping: Grouping, group: int, metric: str) -> list[float]:
        """Return one group's score in each finished repeat that has it."""
        scores = (self.measures.groups.get((c.key, grouping, group, metric)) for c in self.cells)
        return [score for score in scores if score is not None]

    def per_user(self, metric: str) -> NDArray[np.float32] | None:
        """Return each user's mean over the repeats, if all are there and the metric has one."""
        return self.measures.per_user.get(metric) if self.complete else None

    def user_interval(self, metric: str) -> tuple[float, float] | None:
        """Return the confidence interval of the mean over users."""
        effect = contrast([self], [1], metric, "users")
        return effect.interval if effect else None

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
        """The section's heading."""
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


def contrast(
    rows: Sequence[RowScores | None], weights: ArrayLike, metric: str, over: Unit = "seeds"
) -> Effect | None:
    """Test a weighted sum of the rows, paired by repeat or by user.

    Return None until each row has a mean, or, over users, if one lacks its users' scores.
    """
    values: list[Any] = []
    for row in rows:
        if row is None or row.mean(metric) is None:
            return None
        values.append(row.values(metric) if over == "seeds" else row.per_user(metric))
    if any(each is None for each in values):
        return None
    sums = np.asarray(weights, float) @ np.array(values, float)
    sums = sums[~np.isnan(sums)]
    return Effect.of(sums, over) if len(sums) else None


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
    if plan.select_on:
        columns["select_on"] = plan.select_on
    return columns
