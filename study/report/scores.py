"""A plan's rows, joined with the results of their cells."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.report.statistics.inference import Effect
from study.tracking.studies import StudyRecord

_CAVEATS = {"paper": "best test epoch", "validation-only": "validation score, no test"}


@dataclass(frozen=True)
class RowScores:
    plan: dict[str, Any]
    row: dict[str, Any]
    results: list[dict[str, Any]]
    failures: list[str]

    @property
    def planned(self) -> int:
        return len(self.row["cells"])

    @property
    def complete(self) -> bool:
        return len(self.results) == self.planned

    @property
    def capped(self) -> bool:
        return any(result["capped"] for result in self.results)

    @property
    def one_run(self) -> bool:
        """Every repeat is the same cell, as for a model without a seed on a given split."""
        return self.complete and len({cell["key"] for cell in self.row["cells"]}) == 1

    def values(self, metric: str) -> list[float]:
        part = "validation" if self.plan["protocol"] == "validation-only" else "test"
        return [result[part][metric] for result in self.results]

    def mean(self, metric: str) -> float | None:
        """None unless every seed is there: a mean over fewer would pass for the planned one."""
        return statistics.fmean(self.values(metric)) if self.complete else None

    def std(self, metric: str) -> float | None:
        return statistics.stdev(self.values(metric)) if self.complete and not self.one_run else None


def contrast(rows: Sequence[RowScores | None], weights: Any, metric: str) -> Effect | None:
    """A weighted sum of the rows, repeat by repeat. None until they are all finished."""
    values = [each.values(metric) for each in rows if each and each.complete]
    return Effect.of(np.dot(weights, values).tolist()) if len(values) == len(rows) else None


def row_scores(record: StudyRecord, plan: dict[str, Any]) -> list[RowScores]:
    return [
        RowScores(
            plan,
            row,
            [record.results[cell["key"]] for cell in row["cells"] if cell["key"] in record.results],
            [
                record.failures[cell["key"]]
                for cell in row["cells"]
                if cell["key"] in record.failures
            ],
        )
        for row in plan["rows"]
    ]


def swept_keys(record: StudyRecord) -> list[str]:
    rows = [row for plan in record.plans for row in plan["rows"]]
    return list(dict.fromkeys(key for row in rows for key in row["swept"]))


def caveats(plan: dict[str, Any]) -> str:
    """For the `note` column of a CSV file, which has no caption to say it."""
    words = ["synthetic data" if plan["synthetic"] else "", _CAVEATS.get(plan["protocol"], "")]
    return "; ".join(filter(None, words))
