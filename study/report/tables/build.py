"""A study's table as plain text in rows and columns, for every format to render."""

from dataclasses import dataclass, field
from typing import Literal

from study.report.scores import PlanScores, RowScores, all_scores
from study.report.statistics.gains import Gain, gains
from study.report.statistics.inference import LEVEL
from study.report.tables.notes import CAPPED, GAP, GUESSED, PAIRED, UNPAIRED, table_notes
from study.results.study_record import StudyRecord
from trainables.metrics import metric_title

Emphasis = Literal["best", "second"]


@dataclass(frozen=True)
class Section:
    """The part of a table that shows one plan."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    emphasis: dict[tuple[int, int], Emphasis] = field(default_factory=dict)
    """By row and column."""
    headings: dict[int, str] = field(default_factory=dict)
    """By the row that each stands above."""
    numeric: bool = True
    superseded: bool = False
    """Each of its rows has a later version in another section."""


@dataclass(frozen=True)
class Table:
    """A title, a section for each dataset or earlier plan, and notes on the whole."""

    title: str
    sections: list[Section]
    notes: list[str] = field(default_factory=list)


def study_title(record: StudyRecord) -> str:
    """Return the study's title, with its source."""
    first = record.plans[0]
    return f"{first.title}, after {first.source}" if first.source else first.title


def build_table(record: StudyRecord) -> Table:
    """Return the study's scores: its current plans, and then the earlier ones."""
    sections = [_section(scores) for scores in all_scores(record) if scores.rows]
    notes = []
    if missing := record.not_run:
        command = record.plans[0].command_for_others.replace("DATASET", ",".join(missing))
        notes.append(f"Not run on {', '.join(missing)}. To fill: {command}")
    return Table(study_title(record), sections, notes)


def _section(plan_scores: PlanScores) -> Section:
    plan, rows = plan_scores.plan, plan_scores.rows
    columns = [("Method", [_label(scores) for scores in rows])]
    for key in dict.fromkeys(key for scores in rows for key in scores.row.swept):
        columns.append((key, [str(scores.row.swept.get(key, "")) for scores in rows]))
    emphasis: dict[tuple[int, int], Emphasis] = {}
    for metric in plan.metrics:
        emphasis |= {(row, len(columns)): kind for row, kind in _leaders(rows, metric).items()}
        columns.append((metric_title(metric), [_score(scores, metric) for scores in rows]))
        if len(rows) > 1:
            columns.append(("Gain", [_gain(g, plan.unpaired_level) for g in gains(rows, metric)]))
        if any(metric in scores.row.paper for scores in rows):
            printed, differences = zip(*(_paper(scores, metric) for scores in rows), strict=True)
            columns += [("Paper", list(printed)), ("Diff.", list(differences))]
    columns.append(("Seeds", [_seeds(scores) for scores in rows]))
    header, cells = zip(*columns, strict=True)
    return Section(
        plan_scores.title,
        list(header),
        [list(line) for line in zip(*cells, strict=True)],
        table_notes(plan_scores),
        emphasis,
        _headings(rows),
        superseded=plan_scores.superseded,
    )


def _label(scores: RowScores) -> str:
    guessed = scores.plan.has_settings and scores.row.guesses
    marks = (CAPPED if scores.capped else "") + (GUESSED if guessed else "")
    return f"{scores.row.label} {marks}".strip()


def _headings(rows: list[RowScores]) -> dict[int, str]:
    headings, latest = {}, ""
    for place, scores in enumerate(rows):
        if scores.row.group and scores.row.group != latest:
            headings[place] = latest = scores.row.group
    return headings


def _leaders(rows: list[RowScores], metric: str) -> dict[int, Emphasis]:
    """Find the best and second rows, by the digits shown, so that equal digits look alike."""
    means = {}
    for place, scores in enumerate(rows):
        if (mean := scores.mean(metric)) is not None:
            means[place] = round(mean, 4)
    kinds: list[Emphasis] = ["best", "second"]
    descending = sorted(set(means.values()), reverse=True)
    # The last of the rows is never marked: one row has no best, and two have no second.
    leading = dict(zip(descending, kinds[: len(means) - 1], strict=False))
    return {place: leading[mean] for place, mean in means.items() if mean in leading}


def _gain(gain: Gain, unpaired_level: float | None) -> str:
    if gain.relative is None:
        return ""
    text = f"{gain.relative:+z.1%}"
    if gain.p_holm is not None and gain.p_holm < LEVEL:
        text += PAIRED
    if gain.p_unpaired is not None and unpaired_level and gain.p_unpaired < unpaired_level:
        text += UNPAIRED
    return text


def _score(scores: RowScores, metric: str) -> str:
    mean, std = scores.mean(metric), scores.std(metric)
    if mean is None:
        return GAP
    return f"{mean:.4f}" if std is None else f"{mean:.4f} ± {std:.4f}"


def _paper(scores: RowScores, metric: str) -> list[str]:
    mean, paper = scores.mean(metric), scores.row.paper.get(metric)
    if paper is None:
        return ["", ""]
    return [f"{paper:.4f}", GAP if mean is None else f"{mean - paper:+z.4f}"]


def _seeds(scores: RowScores) -> str:
    if scores.complete:
        return "1 run" if scores.one_run and scores.planned > 1 else str(scores.planned)
    failed = f", {len(scores.failures)} failed" if scores.failures else ""
    return f"{len(scores.cells)} of {scores.planned}{failed}"
