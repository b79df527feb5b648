"""A verdict on each of a study's claims, for each dataset."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from search_spaces.schema.outputs import Claim
from study.display.names import dataset_title
from study.report.scores import (
    RowScores,
    caveats,
    contrast,
    current_scores,
    order_mark,
    recipe_columns,
)
from study.report.statistics.inference import LEVEL, Effect, Part, Verdict, judge
from study.report.tables.build import study_title
from study.report.tables.notes import OVER_USERS, order_notes, recipe_notes
from study.report.tables.table import Section, Table
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.metrics import Look, metric_look

METHOD = (
    f"A claim holds if the {1 - LEVEL:.0%} interval of each of its parts, from a paired t-test, "
    "lies on the side of zero that it states, or within its margin. It is contradicted if an "
    "interval that Holm's correction has widened lies wholly outside that. The part that decides "
    "is shown, with the interval that was used."
)

_ABOVE_ZERO, _BELOW_ZERO = (0, math.inf), (-math.inf, 0)


@dataclass(frozen=True)
class Finding:
    """The verdict on one claim on one dataset, with the part that decides it."""

    claim: str
    dataset: str
    verdict: Verdict
    metric: str = ""
    part: Part = Part("", None)  # noqa: RUF009
    note: str = ""
    plan: PlanRecord | None = None

    @property
    def effect(self) -> Effect | None:
        """The effect of the part that decides."""
        return self.part.effect

    @property
    def margin(self) -> float | None:
        """The margin, if the part claims that there is no difference."""
        return self.part.high if math.isfinite(self.part.high - self.part.low) else None

    @property
    def evidence(self) -> str:
        """The effect and its confidence interval, in words."""
        if (effect := self.effect) is None:
            return ""
        look = metric_look(self.metric)
        if effect.interval:
            low, high = (_bound(each, look, self.margin or 0) for each in effect.interval)
            confidence = f"{100 * (1 - effect.level):.4g}%"
            spread = f"{confidence} interval {low} to {high}, over {effect.count:,} {effect.over}"
        elif effect.count == 1:
            spread = f"1 {effect.over.removesuffix('s')}, so no interval"
        else:
            spread = f"the {effect.over} do not vary"
        margin = "" if self.margin is None else f"; margin ±{look.text(self.margin)}"
        return f"{look.title} {look.text(effect.mean, '+')} ({spread}{margin})"


def _bound(value: float, look: Look, margin: float) -> str:
    """Print an interval's end with the decimals that tell it from zero, or from the margin."""
    decimals = look.decimals
    while decimals < 8 and round(abs(value), decimals) == round(margin, decimals):
        decimals += 1
    return f"{value:+.{decimals}f}"


def findings(record: StudyRecord) -> list[Finding]:
    """Judge each claim on each dataset, and on those of the paper that were never run."""
    found: dict[str, list[Finding]] = defaultdict(list)
    for scores in current_scores(record):
        for claim in scores.plan.claims:
            found[claim.text].append(_finding(claim, scores.plan, scores.rows))
    for text, judged in found.items():
        judged += [Finding(text, dataset, "not run") for dataset in record.not_run]
    return [finding for judged in found.values() for finding in judged]


def _finding(claim: Claim, plan: PlanRecord, rows: Sequence[RowScores]) -> Finding:
    metric = claim.metric or plan.selection_metric
    verdict, part = judge([*_comparisons(claim, rows, metric), *_trends(claim, rows, metric)])
    if verdict == "holds":
        stretches = list(_stretches(claim, rows, metric))
        if any(each.is_clear and each.slack < 0 for each in stretches):  # as past a hill's top
            verdict, part = judge(stretches)
    part = part or Part("", None)
    return Finding(claim.text, dataset_title(plan), verdict, metric, part, caveats(plan), plan)


def _effect(
    claim: Claim, rows: Sequence[RowScores | None], weights: ArrayLike, metric: str
) -> Effect | None:
    """Rows that have no seed have no noise of training either, so they are tested over users."""
    if all(each and each.seedless for each in rows):
        return contrast(rows, weights, metric, "users") or contrast(rows, weights, metric)
    return contrast(rows, weights, metric, claim.over)


def _comparisons(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield each pair of rows that the claim compares. `--sweep` may have replaced one of them."""
    by_title = {each.row.title.lower(): each for each in rows}
    for pairs in (claim.beats, claim.trails, claim.same):
        for first, second in ((name, other) for name in pairs for other in pairs[name]):
            row, other = by_title.get(first.lower()), by_title.get(second.lower())
            effect = _effect(claim, [row, other], [1, -1], metric)
            if pairs is claim.same:
                margin = claim.margin_around((other.mean(metric) if other else None) or 0)
                bounds = -margin, margin
            else:
                lower_is_better = bool(row and row.plan.look(metric).lower_is_better)
                claims_better = pairs is claim.beats
                bounds = _BELOW_ZERO if claims_better == lower_is_better else _ABOVE_ZERO
            names = [
                name + (order_mark(each.row) if each else "")
                for name, each in [(first, row), (second, other)]
            ]
            yield Part(" minus ".join(names), effect, *bounds)


def _lines(
    claim: Claim, rows: Sequence[RowScores]
) -> Iterator[tuple[str, str, tuple[float, float], list[RowScores]]]:
    """Yield each line of the study's own rows: its name, swept key, claimed bounds and rows."""
    for key, bounds in [(claim.rises, _ABOVE_ZERO), (claim.falls, _BELOW_ZERO)]:
        if key is None:
            continue
        lines = defaultdict(list)
        for each in rows:
            if key not in each.row.swept or each.row.added:
                continue
            others = [f"{name}={v}" for name, v in each.row.swept.items() if name != key]
            lines[", ".join([each.row.label, *others])].append(each)
        for name, line in lines.items():
            marked = name + order_mark(*(each.row for each in line))
            yield marked, key, bounds, sorted(line, key=lambda each: each.row.swept[key])


def _trends(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield the change along each repeat's least-squares line, from its lowest x to its highest."""
    for name, key, bounds, line in _lines(claim, rows):
        x = np.array([each.row.swept[key] for each in line], float)
        part = f"{name}: fitted change from {key}={x[0]:g} to {x[-1]:g}"
        x -= x.mean()
        effect = _effect(claim, line, np.ptp(x) * x / (x @ x), metric) if x.any() else None
        yield Part(part, effect, *bounds)


def _stretches(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield the change between each two values of a trend."""
    for name, key, bounds, line in _lines(claim, rows):
        for pair in combinations(line, 2):
            first, last = (each.row.swept[key] for each in pair)
            part = f"{name}: change from {key}={first:g} to {last:g}"
            yield Part(part, _effect(claim, pair, [-1, 1], metric), *bounds)


def claims_table(record: StudyRecord, found: Sequence[Finding]) -> Table:
    """Return the verdicts as a table, with a section for each dataset."""
    sections = []
    for plan in record.plans:
        own = [each for each in found if each.dataset == dataset_title(plan)]
        rows = [[each.claim, each.verdict, each.evidence, each.part.name] for each in own]
        notes = [METHOD, *recipe_notes(plan), *order_notes(plan.rows)]
        if any(each.effect and each.effect.over == "users" for each in own):
            notes.append(OVER_USERS)
        if caveats(plan):
            notes.append(f"Mind: {caveats(plan)}.")
        header = ["Claim", "Verdict", "Effect", "Of"]
        sections.append(Section(dataset_title(plan), header, rows, notes, numeric=False))
    return Table(f"Claims: {study_title(record)}", sections)


def claims_frame(found: Sequence[Finding]) -> pd.DataFrame:
    """Return the lines of `claims.csv`."""
    return pd.DataFrame(list(map(_claim_line, found)), dtype=object)


def _claim_line(finding: Finding) -> dict[str, Any]:
    line = {name: getattr(finding, name) for name in ("dataset", "claim", "verdict", "metric")}
    line["part"] = finding.part.name
    line |= dict.fromkeys(["effect", "low", "high", "confidence", "margin", "p", "seeds", "users"])
    if effect := finding.effect:
        line |= {"effect": effect.mean, "margin": finding.margin, effect.over: effect.count}
        if effect.interval:
            line["low"], line["high"] = effect.interval
            line |= {"confidence": 1 - effect.level, "p": finding.part.p}
    return line | (recipe_columns(finding.plan) if finding.plan else {}) | {"note": finding.note}
