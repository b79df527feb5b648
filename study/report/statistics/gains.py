"""Each row of a table against its reference row, and our row against the strongest baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from study.report.scores import RowScores, contrast
from study.report.statistics.inference import holm, unpaired_p


@dataclass(frozen=True)
class Gain:
    """A row's change relative to another row, and the tests of that change."""

    relative: float | None = None
    p: float | None = None
    p_holm: float | None = None
    p_unpaired: float | None = None
    p_users: float | None = None
    p_users_holm: float | None = None


def reference_of(rows: Sequence[RowScores]) -> RowScores:
    """Return the row that gains are measured from."""
    return next((each for each in rows if each.row.title == each.plan.against), rows[0])


def gains(rows: Sequence[RowScores], metric: str) -> list[Gain]:
    """Return each row's gain. It is empty for the reference, and until both rows have a mean."""
    reference = reference_of(rows)
    found = iter(_gains([(each, reference) for each in rows if each is not reference], metric))
    return [Gain() if each is reference else next(found) for each in rows]


def ours_and_baselines(rows: Sequence[RowScores]) -> tuple[RowScores, list[RowScores]]:
    """Return the row that the study proposes, by default its last, and the rows to beat."""
    by_title = {each.row.title: each for each in rows}
    ours = [by_title[title] for title in rows[0].plan.ours if title in by_title] or [rows[-1]]
    return ours[0], [each for each in rows if each not in ours]


def improvement(rows: Sequence[RowScores], metric: str) -> Gain:
    """Return our row's gain over the strongest baseline, once every baseline has a mean.

    The scores pick that baseline, so the tests are corrected over all the baselines.
    """
    ours, baselines = ours_and_baselines(rows)
    means = [mean for each in baselines if (mean := each.mean(metric)) is not None]
    if not baselines or len(means) < len(baselines):
        return Gain()
    strongest = min(means) if ours.plan.look(metric).lower_is_better else max(means)
    return _gains([(ours, each) for each in baselines], metric)[means.index(strongest)]


def _gains(pairs: Sequence[tuple[RowScores, RowScores]], metric: str) -> list[Gain]:
    """Compare the first row of each pair with its second, correcting over the pairs."""
    effects = [contrast(pair, [1, -1], metric) for pair in pairs]
    user_effects = [contrast(pair, [1, -1], metric, "users") for pair in pairs]
    by_seeds = [effect.p() if effect else None for effect in effects]
    by_users = [effect.p() if effect else None for effect in user_effects]
    seeds_holm, users_holm = holm(by_seeds), holm(by_users)
    found = [Gain()] * len(pairs)
    for place, (row, other) in enumerate(pairs):
        if effect := effects[place]:
            base = other.values(metric)
            size = abs(float(np.mean(base)))
            found[place] = Gain(
                relative=effect.mean / size if size else None,
                p=by_seeds[place],
                p_holm=seeds_holm[place],
                p_unpaired=unpaired_p(row.values(metric), base)
                if row.plan.unpaired_level
                else None,
                p_users=by_users[place],
                p_users_holm=users_holm[place],
            )
    return found
