"""Each row of a table against its reference row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from study.report.inference import Effect, holm, unpaired_p
from study.report.scores import RowScores


@dataclass(frozen=True)
class Gain:
    relative: float | None = None
    p: float | None = None
    p_holm: float | None = None
    p_unpaired: float | None = None


def reference_of(rows: Sequence[RowScores]) -> RowScores:
    return next((each for each in rows if each.row["title"] == each.plan["against"]), rows[0])


def gains(rows: Sequence[RowScores], metric: str) -> list[Gain]:
    """One a row; empty for the reference itself, and until both rows are finished."""
    reference = reference_of(rows)
    others = [each for each in rows if each is not reference]
    base = reference.values(metric)
    effects = [
        Effect.of(np.subtract(each.values(metric), base).tolist())
        if each.complete and reference.complete
        else None
        for each in others
    ]
    adjusted = holm([effect and effect.p for effect in effects])
    found = [
        Gain(
            effect.mean / float(np.mean(base)) if any(base) else None,
            effect.p,
            p_holm,
            unpaired_p(each.values(metric), base) if each.plan["unpaired_level"] else None,
        )
        if effect
        else Gain()
        for each, effect, p_holm in zip(others, effects, adjusted, strict=True)
    ]
    found.insert([each is reference for each in rows].index(True), Gain())
    return found
