"""Tests and intervals over repeats. Two rows are paired by repeat, so only differences count."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import stats

LEVEL = 0.05

Verdict = Literal["holds", "contradicted", "inconclusive", "not run"]


@dataclass(frozen=True)
class Effect:
    """A mean difference, with its confidence interval.

    One repeat, or repeats that cannot differ, give no test.
    """

    mean: float
    repeats: int
    low: float | None = None
    high: float | None = None
    p: float | None = None

    @classmethod
    def of(cls, differences: Sequence[float]) -> Self:
        """Test whether the differences, one for each repeat, have a mean of zero."""
        mean, repeats = statistics.fmean(differences), len(differences)
        if not _varies(differences):
            return cls(mean, repeats)
        test = stats.ttest_1samp(differences, 0)
        low, high = test.confidence_interval(1 - LEVEL)
        return cls(mean, repeats, float(low), float(high), float(test.pvalue))


def _varies(values: Sequence[float]) -> bool:
    return bool(np.ptp(values) > 1e-12)


def unpaired_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return the p-value of a two-sided unpaired t-test, or None if neither row varies."""
    if not (_varies(first) or _varies(second)):
        return None
    # `ttest_ind` gives the same value, but warns when one of the rows is constant.
    summaries = [(np.mean(each), np.std(each, ddof=1), len(each)) for each in (first, second)]
    return float(stats.ttest_ind_from_stats(*summaries[0], *summaries[1]).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Return the p-values after Holm's correction.

    A comparison that has no test yet still counts, so that finishing it takes no star away.
    """
    known = np.array([1 if p is None else p for p in p_values], float)
    order = known.argsort()
    multiplied = known[order] * np.arange(len(known), 0, -1)
    known[order] = np.maximum.accumulate(multiplied).clip(max=1)
    return [None if p is None else float(new) for p, new in zip(p_values, known, strict=True)]


def judge(parts: Sequence[Effect | None]) -> tuple[Verdict, int | None]:
    """Return the verdict on "every part is above zero", and the index of the deciding part.

    Asking all parts to pass needs no correction. Looking for one that fails does.
    """
    adjusted = holm([part.p if part else None for part in parts])
    done = {place: part for place, part in enumerate(parts) if part is not None}
    against = [
        place
        for place, part in done.items()
        if part.mean < 0 and (p := adjusted[place]) is not None and p < LEVEL
    ]
    if against:
        return "contradicted", min(against, key=lambda place: done[place].mean)
    if len(done) < len(parts):
        return "not run", None
    unproven = [place for place, part in done.items() if part.low is None or part.low <= 0]
    weakest = min(unproven or done, key=lambda place: done[place].mean)
    return "inconclusive" if unproven else "holds", weakest
