"""Tests, intervals and verdicts. Rows are paired, by repeat or by user, so differences count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from search_spaces.schema.outputs import Unit

LEVEL = 0.05

Verdict = Literal["holds", "contradicted", "inconclusive", "not run"]


@dataclass(frozen=True)
class Effect:
    """A mean difference, with its t-test. One difference, or equal ones, give no test."""

    mean: float
    count: int
    error: float | None = None
    """The standard error of the mean."""
    over: Unit = "seeds"
    level: float = LEVEL
    """The chance that the interval misses the true mean."""

    @classmethod
    def of(cls, differences: ArrayLike, over: Unit = "seeds") -> Self:
        """Summarise the differences, one for each repeat or for each user."""
        values = np.asarray(differences, float)
        error = float(values.std(ddof=1)) / math.sqrt(len(values)) if _varies(values) else None
        return cls(float(values.mean()), len(values), error, over)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The confidence interval at `level`."""
        if self.error is None:
            return None
        half = float(special.stdtrit(self.count - 1, 1 - self.level / 2)) * self.error
        return self.mean - half, self.mean + half

    def p(self, against: float = 0) -> float | None:
        """Return the two-sided p-value of the hypothesis that the true mean is `against`."""
        if self.error is None:
            return None
        return float(2 * special.stdtr(self.count - 1, -abs(self.mean - against) / self.error))


class Part(NamedTuple):
    """One part of a claim: that an effect lies between two bounds. It is None until it is run."""

    name: str
    effect: Effect | None
    low: float = 0
    high: float = math.inf

    @property
    def slack(self) -> float:
        """How far the mean lies inside the bounds. It is negative outside them."""
        assert self.effect
        return min(self.effect.mean - self.low, self.high - self.effect.mean)

    @property
    def p(self) -> float | None:
        """The p-value against the nearer bound."""
        return self.effect.p(self.effect.mean - self.slack) if self.effect else None

    @property
    def is_clear(self) -> bool:
        """Whether the interval lies wholly inside the bounds, or wholly outside them."""
        return self.effect is not None and self.p is not None and self.p < self.effect.level


def _varies(values: ArrayLike) -> bool:
    return bool(np.ptp(values) > 1e-12)


def unpaired_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return the p-value of a two-sided unpaired t-test, or None if neither row varies."""
    if not (_varies(first) or _varies(second)):
        return None
    from scipy import stats  # slow to import, and few studies ask for this test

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


def holm_levels(p_values: Sequence[float | None]) -> list[float]:
    """Return the level that Holm's procedure holds each p-value to."""
    known = [1 if p is None else p for p in p_values]
    levels, left = [LEVEL] * len(known), len(known)
    for place in sorted(range(len(known)), key=known.__getitem__):
        levels[place] = LEVEL / left
        if known[place] < levels[place]:  # once one fails, so do all the larger ones
            left -= 1
    return levels


def judge(parts: Sequence[Part]) -> tuple[Verdict, Part | None]:
    """Return the verdict on "every part lies within its bounds", and the part that decides it.

    Asking all parts to pass needs no correction. Looking for one that fails does, so a part whose
    mean is outside its bounds gets the wider interval of Holm's procedure.
    """
    done = []
    for part, level in zip(parts, holm_levels([part.p for part in parts]), strict=True):
        if part.effect and part.slack < 0:
            done.append(part._replace(effect=replace(part.effect, level=level)))
        elif part.effect:
            done.append(part)
    if against := [part for part in done if part.slack < 0 and part.is_clear]:
        return "contradicted", min(against, key=lambda part: part.slack)
    if not done or len(done) < len(parts):
        return "not run", None
    unproven = [part for part in done if not part.is_clear]
    weakest = min(unproven or done, key=lambda part: part.slack)
    return "inconclusive" if unproven else "holds", weakest
