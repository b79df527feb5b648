"""A verdict on each of a study's claims, for each dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from search_spaces.schema.outputs import Claim
from study.display.names import dataset_title
from study.report.scores import RowScores, caveats, contrast, current_scores, recipe_columns
from study.report.statistics.inference import LEVEL, Effect, Verdict, judge
from study.report.tables.build import Section, Table, study_title
from study.report.tables.notes import recipe_notes
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.metrics import SELECTION_METRICS, metric_title

METHOD = (
    f"A claim holds if the {1 - LEVEL:.0%} interval of each of its parts, from a t-test paired by "
    "repeat, lies above zero. It is contradicted if a part is below zero after Holm's correction. "
    "The effect shown is that of the part that decides."
)
_WORDS = {1: "rise", -1: "fall"}

Part = tuple[str, Effect | None]


@dataclass(frozen=True)
class Finding:
    """The verdict on one claim on one dataset, with the part that decides it."""

    claim: str
    dataset: str
    verdict: Verdict
    metric: str = ""
    part: str = ""
    effect: Effect | None = None
    note: str = ""
    plan: PlanRecord | None = None

    @property
    def evidence(self) -> str:
        """The effect and its confidence interval, in words."""
        if (effect := self.effect) is None:
            return ""
        size = f"{metric_title(self.metric)} {effect.mean:+z.4f}"
        if effect.low is None:
            spread = "1 seed, so no interval" if effect.repeats == 1 else "the repeats do not vary"
        else:
            spread = f"{effect.low:+z.4f} to {effect.high:+z.4f}, {effect.repeats} seeds"
        return f"{size} ({spread})"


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
    metric = claim.metric or SELECTION_METRICS[plan.task]
    parts = [*_comparisons(claim, rows, metric), *_trends(claim, rows, metric)]
    verdict, place = judge([effect for _, effect in parts])
    part, effect = ("", None) if place is None else parts[place]
    if verdict == "holds" and (reversal := next(_reversals(claim, rows, metric), None)):
        verdict, (part, effect) = "inconclusive", reversal
    dataset = dataset_title(plan)
    return Finding(claim.text, dataset, verdict, metric, part, effect, caveats(plan), plan)


def _comparisons(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield each pair of rows in `beats`. `--sweep` may have replaced a row that it names."""
    by_title = {each.row.title.lower(): each for each in rows}
    for winner, losers in claim.beats.items():
        for loser in losers:
            pair = [by_title.get(title.lower()) for title in (winner, loser)]
            yield f"{winner} minus {loser}", contrast(pair, [1, -1], metric)


def _lines(
    claim: Claim, rows: Sequence[RowScores]
) -> Iterator[tuple[str, str, int, list[RowScores]]]:
    """Yield each line of the study's own rows: its name, swept key, claimed sign and rows."""
    for key, sign in [(claim.rises, 1), (claim.falls, -1)]:
        if key is None:
            continue
        lines = defaultdict(list)
        for each in rows:
            if key not in each.row.swept or each.row.added:
                continue
            others = [f"{name}={v}" for name, v in each.row.swept.items() if name != key]
            lines[", ".join([each.row.label, *others])].append(each)
        for name, line in lines.items():
            yield name, key, sign, sorted(line, key=lambda each: each.row.swept[key])


def _trends(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield the change along each repeat's least-squares line, from its lowest x to its highest."""
    for name, key, sign, line in _lines(claim, rows):
        x = np.array([each.row.swept[key] for each in line], float)
        part = f"{name}: fitted {_WORDS[sign]} from {key}={x[0]:g} to {x[-1]:g}"
        x -= x.mean()
        if not x.any():
            yield part, None
            continue
        slope_weights = x / (x @ x)
        yield part, contrast(line, sign * np.ptp(x) * slope_weights, metric)


def _reversals(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Yield the stretches that clearly run against a trend, as past the top of a hill."""
    for name, key, sign, line in _lines(claim, rows):
        for pair in combinations(line, 2):
            effect = contrast(pair, [-sign, sign], metric)
            if effect and effect.high is not None and effect.high < 0:
                first, last = (each.row.swept[key] for each in pair)
                yield f"{name}: {_WORDS[sign]} from {key}={first:g} to {last:g}", effect


def claims_table(record: StudyRecord, found: Sequence[Finding]) -> Table:
    """Return the verdicts as a table, with a section for each dataset."""
    sections = []
    for plan in record.plans:
        own = [each for each in found if each.dataset == dataset_title(plan)]
        rows = [[each.claim, each.verdict, each.evidence, each.part] for each in own]
        notes = [METHOD, *recipe_notes(plan)]
        if caveats(plan):
            notes.append(f"Mind: {caveats(plan)}.")
        header = ["Claim", "Verdict", "Effect", "Of"]
        sections.append(Section(dataset_title(plan), header, rows, notes, numeric=False))
    return Table(f"Claims: {study_title(record)}", sections)


def claims_frame(found: Sequence[Finding]) -> pd.DataFrame:
    """Return the lines of `claims.csv`."""
    numbers = {"effect": "mean", "low": "low", "high": "high", "p": "p", "seeds": "repeats"}
    lines = [
        {name: getattr(each, name) for name in ("dataset", "claim", "verdict", "metric", "part")}
        | {name: getattr(each.effect, field, None) for name, field in numbers.items()}
        | (recipe_columns(each.plan) if each.plan else {})
        | {"note": each.note}
        for each in found
    ]
    return pd.DataFrame(lines, dtype=object)
