"""A verdict on each of a study's claims, for each dataset."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from search_spaces.schema.outputs import Claim
from study.display.names import dataset_title, metric_title
from study.report.scores import RowScores, caveats, contrast, row_scores
from study.report.statistics.inference import LEVEL, Effect, Verdict, judge
from study.report.tables.build import Block, Table, study_title
from study.tracking.studies import StudyRecord
from trainables.evaluation import SELECTION_METRICS

METHOD = (
    f"A claim holds if the {1 - LEVEL:.0%} interval of each of its parts, from a t-test paired by "
    "repeat, lies above zero. It is contradicted if a part is below zero after Holm's correction. "
    "The effect shown is that of the part that decides."
)
_WORDS = {1: "rise", -1: "fall"}

Part = tuple[str, Effect | None]


@dataclass(frozen=True)
class Finding:
    claim: str
    dataset: str
    verdict: Verdict
    metric: str = ""
    part: str = ""
    effect: Effect | None = None
    note: str = ""

    @property
    def evidence(self) -> str:
        if (effect := self.effect) is None:
            return ""
        size = f"{metric_title(self.metric)} {effect.mean:+z.4f}"
        if effect.low is None:
            spread = "1 seed, so no interval" if effect.repeats == 1 else "the repeats do not vary"
        else:
            spread = f"{effect.low:+z.4f} to {effect.high:+z.4f}, {effect.repeats} seeds"
        return f"{size} ({spread})"


def findings(record: StudyRecord) -> list[Finding]:
    """By claim, and then by dataset. The paper's datasets count even if they were never run."""
    found: dict[str, list[Finding]] = defaultdict(list)
    for plan in record.plans:
        rows = row_scores(record, plan)
        for claim in map(Claim.model_validate, plan["claims"]):
            found[claim.text].append(_finding(claim, plan, rows))
    for text, judged in found.items():
        judged += [Finding(text, dataset, "not run") for dataset in record.not_run]
    return [finding for judged in found.values() for finding in judged]


def _finding(claim: Claim, plan: dict[str, Any], rows: Sequence[RowScores]) -> Finding:
    metric = claim.metric or SELECTION_METRICS[plan["task"]]
    parts = [*_comparisons(claim, rows, metric), *_trends(claim, rows, metric)]
    verdict, place = judge([effect for _, effect in parts])
    part, effect = ("", None) if place is None else parts[place]
    if verdict == "holds" and (reversal := next(_reversals(claim, rows, metric), None)):
        verdict, (part, effect) = "inconclusive", reversal
    return Finding(claim.text, dataset_title(plan), verdict, metric, part, effect, caveats(plan))


def _comparisons(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """`--sweep` may have replaced the rows that a claim names."""
    by_title = {each.row["title"].lower(): each for each in rows}
    for winner, losers in claim.beats.items():
        for loser in losers:
            pair = [by_title.get(title.lower()) for title in (winner, loser)]
            yield f"{winner} less {loser}", contrast(pair, [1, -1], metric)


def _lines(
    claim: Claim, rows: Sequence[RowScores]
) -> Iterator[tuple[str, str, int, list[RowScores]]]:
    """For each line of the study's own rows: its name, the key along it, and the claimed sign."""
    for key, sign in [(claim.rises, 1), (claim.falls, -1)]:
        lines = defaultdict(list)
        for each in (each for each in rows if key in each.row["swept"] and not each.row["added"]):
            others = [f"{name}={v}" for name, v in each.row["swept"].items() if name != key]
            lines[", ".join([each.row["label"], *others])].append(each)
        for name, line in lines.items():
            yield name, str(key), sign, sorted(line, key=lambda each: each.row["swept"][key])


def _trends(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """The change along each repeat's least-squares line, from the lowest value to the highest."""
    for name, key, sign, line in _lines(claim, rows):
        x = np.array([each.row["swept"][key] for each in line], float)
        part = f"{name}: fitted {_WORDS[sign]} from {key}={x[0]:g} to {x[-1]:g}"
        x -= x.mean()
        yield part, contrast(line, sign * np.ptp(x) * x / (x @ x), metric) if x.any() else None


def _reversals(claim: Claim, rows: Sequence[RowScores], metric: str) -> Iterator[Part]:
    """Stretches that clearly run against a trend, as past the top of a hill."""
    for name, key, sign, line in _lines(claim, rows):
        for pair in combinations(line, 2):
            effect = contrast(pair, [-sign, sign], metric)
            if effect and effect.high is not None and effect.high < 0:
                first, last = (each.row["swept"][key] for each in pair)
                yield f"{name}: {_WORDS[sign]} from {key}={first:g} to {last:g}", effect


def claims_table(record: StudyRecord, found: Sequence[Finding]) -> Table:
    blocks = []
    for plan in record.plans:
        own = [each for each in found if each.dataset == dataset_title(plan)]
        rows = [[each.claim, each.verdict, each.evidence, each.part] for each in own]
        notes = [METHOD, *([f"Mind: {caveats(plan)}."] if caveats(plan) else [])]
        header = ["Claim", "Verdict", "Effect", "Of"]
        blocks.append(Block(dataset_title(plan), header, rows, notes, numeric=False))
    return Table(f"Claims: {study_title(record)}", blocks)


def claims_frame(found: Sequence[Finding]) -> pd.DataFrame:
    numbers = {"effect": "mean", "low": "low", "high": "high", "p": "p", "seeds": "repeats"}
    lines = [
        {name: getattr(each, name) for name in ("dataset", "claim", "verdict", "metric", "part")}
        | {name: getattr(each.effect, field, None) for name, field in numbers.items()}
        | {"note": each.note}
        for each in found
    ]
    return pd.DataFrame(lines, dtype=object)
