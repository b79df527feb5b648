"""Computes a plan's metrics from its cells' ranks and lists.

Each cell is read once, and only its scores are kept, so a report holds one cell's arrays at a time.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from search_spaces.schema.outputs import Figure
from study.report.groups import GROUPED_BY, Grouping
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.errors import InputError
from trainables.metrics import SELECTION_METRICS, Ranks, is_of_lists, is_ranking
from trainables.metrics.lists import Mask, TopLists
from trainables.metrics.measure import Measured, measure
from trainables.storage.records import Part

T = TypeVar("T")


@dataclass
class RowMeasures:
    """What the ranks and lists of a row's cells give. A score that they cannot give is absent."""

    scores: dict[tuple[str, Part, str], float] = field(default_factory=dict)
    """By cell, part and metric."""
    groups: dict[tuple[str, Grouping, int, str], float] = field(default_factory=dict)
    """By cell, grouping, group and metric."""
    per_user: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """By metric: each user's mean over the cells that scored them, or NaN if none did."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a user's own metric gave nothing."""


def group_metrics(plan: PlanRecord, figure: Figure) -> list[str]:
    """Return the metrics that a figure of groups, and its table, show."""
    named = [each for each in figure.metrics or plan.metrics if _is_measured(each)]
    return named or [SELECTION_METRICS["ranking"]]


def groupings(record: StudyRecord, plan: PlanRecord) -> list[tuple[Figure, Grouping]]:
    """Return the groups that the plan's figures ask for, cut on its first cell that has lists."""
    figures = [figure for figure in plan.figures if figure.kind in GROUPED_BY]
    keys = tuple(each.key for each in plan.repeats() if each.key and each.key in record.cells)
    asked = tuple((GROUPED_BY[figure.kind], figure.groups) for figure in figures)

    def cut() -> list[Grouping]:
        lists = next(filter(None, map(record.read_lists, keys)), None)
        return [Grouping.of(by, count, lists) for by, count in asked] if lists else []

    found = _remembered(record, (keys, asked), cut) if figures else []
    return list(zip(figures, found, strict=False))


def row_measures(record: StudyRecord, plan: PlanRecord, keys: Sequence[str]) -> RowMeasures:
    """Return all that the plan's tables, claims and figures need of these cells."""
    metrics = tuple(filter(_is_measured, plan.metrics_used()))
    grouped = tuple(
        (grouping, tuple(group_metrics(plan, figure)))
        for figure, grouping in groupings(record, plan)
    )
    asked = tuple(dict.fromkeys(keys)), plan.protocol.scored_part, metrics, grouped
    return _remembered(record, asked, lambda: _Measurer(record, *asked).result())


def _is_measured(metric: str) -> bool:
    return is_ranking(metric) or is_of_lists(metric)


def _remembered(record: StudyRecord, key: Any, compute: Callable[[], T]) -> T:
    if key not in record.memo:
        record.memo[key] = compute()
    return record.memo[key]


@dataclass
class _Measurer:
    """Measures the cells of one row."""

    record: StudyRecord
    keys: Sequence[str]
    part: Part
    metrics: Sequence[str]
    grouped: Sequence[tuple[Grouping, Sequence[str]]]
    found: RowMeasures = field(default_factory=RowMeasures)

    def result(self) -> RowMeasures:
        totals: dict[str, NDArray] = {}
        cells = dict.fromkeys(self.metrics, 0)
        for key in self.keys:
            for metric, values in self._measure_cell(key).items():
                is_scored = ~np.isnan(values)
                totals[metric] = totals.get(metric, 0) + np.stack(
                    [np.nan_to_num(values), is_scored]
                )
                cells[metric] += 1
        for metric, (sums, counts) in totals.items():
            if cells[metric] == len(self.keys):
                means = sums / np.where(counts > 0, counts, np.nan)
                self.found.per_user[metric] = means.astype(np.float32)
        return self.found

    def _measure_cell(self, key: str) -> dict[str, NDArray]:
        """Store the cell's scores, and return its users' scores by metric."""
        parts = self.record.read_ranks(key)
        for part, other in parts.items():
            if part != self.part:
                scores = other.scores(self.metrics)
                self.found.scores |= {(key, part, metric): scores[metric] for metric in scores}
        ranks = parts.get(self.part)
        needs_lists = self.grouped or any(map(is_of_lists, self.metrics))
        lists = self.record.read_lists(key) if needs_lists else None
        whole = self._measure(self.metrics, ranks, lists)
        self.found.scores |= {(key, self.part, metric): whole[metric].score for metric in whole}
        per_user = {
            name: each.per_user for name, each in whole.items() if each.per_user is not None
        }
        if ranks and lists:
            for grouping, metrics in self.grouped:
                for group, mask in enumerate(grouping.masks(lists)):
                    if grouping.by == "users":
                        scores = self._of_users(mask, metrics, per_user, lists)
                    else:
                        scores = self._of_items(mask, metrics, ranks, lists)
                    self.found.groups |= {(key, grouping, group, m): scores[m] for m in scores}
        return per_user

    def _of_users(
        self, group: Mask, metrics: Sequence[str], per_user: Mapping[str, NDArray], lists: TopLists
    ) -> dict[str, float]:
        """Average the users' own scores. Only a metric that has none is computed again."""
        scores = {}
        for metric in filter(per_user.__contains__, metrics):
            values = per_user[metric][group]
            if not np.isnan(values).all():
                scores[metric] = float(np.nanmean(values))
        pooled = [metric for metric in metrics if metric not in per_user]
        if pooled and group[lists.users].any():
            found = self._measure(pooled, None, lists.of_users(group))
            scores |= {metric: each.score for metric, each in found.items()}
        return scores

    def _of_items(
        self, group: Mask, metrics: Sequence[str], ranks: Ranks, lists: TopLists
    ) -> dict[str, float]:
        if not group.any():
            return {}
        own_ranks = ranks.where(group[lists.held_out.items])
        found = self._measure(metrics, own_ranks, lists.of_items(group))
        return {metric: each.score for metric, each in found.items()}

    def _measure(
        self, metrics: Sequence[str], ranks: Ranks | None, lists: TopLists | None
    ) -> dict[str, Measured]:
        found = {}
        for metric in metrics:
            try:
                measured = measure(metric, ranks, lists, self.record.own_metrics)
            except InputError as error:
                self.found.faults[metric] = str(error)
                continue
            if measured and not math.isnan(measured.score):
                found[metric] = measured
        return found
