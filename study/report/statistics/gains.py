"""Each row of a table against its reference row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from study.report.scores import RowScores, contrast
from study.report.statistics.inference import holm, unpaired_p


@dataclass(frozen=True)
class Gain:
    """A row's change relative to the reference row, and the tests of that change."""

    relative: float | None = None
    p: float | None = None
    p_holm: float | None = None
    p_unpaired: float | None = None


def reference_of(rows: Sequence[RowScores]) -> RowScores:
    """Return the row that gains are measured from."""
    return next((each for each in rows if each.row.title == each.plan.against), rows[0])


def gains(rows: Sequence[RowScores], metric: str) -> list[Gain]:
    """Return each row's gain. It is empty for the reference, and until both rows have a mean."""
    reference = reference_of(rows)
    base = reference.values(metric)
    effects = {
        place: contrast([each, reference], [1, -1], metric)
        for place, each in enumerate(rows)
        if each is not reference
    }
    adjusted = holm([effect.p if effect else None for effect in effects.values()])
    found = [Gain()] * len(rows)
    for (place, effect), p_holm in zip(effects.items(), adjusted, strict=True):
        if effect:
            relative = effect.mean / float(np.mean(base)) if any(base) else None
            unpaired = (
                unpaired_p(rows[place].values(metric), base)
                if reference.plan.unpaired_level
                else None
            )
            found[place] = Gain(relative, effect.p, p_holm, unpaired)
    return found
