"""A study's main table: each row's scores, gains and printed figures, dataset by dataset."""

from collections.abc import Iterable, Sequence

from study.report.scores import PlanScores, RowScores, all_scores, order_mark
from study.report.statistics.gains import Gain, gains
from study.report.statistics.inference import LEVEL
from study.report.tables import notes
from study.report.tables.notes import GAP, table_notes
from study.report.tables.table import Emphasis, Section, Table, heading_of, leaders
from study.results.study_record import StudyRecord
from trainables.metrics import COSTS


def study_title(record: StudyRecord) -> str:
    """Return the study's title, with its source."""
    first = record.plans[0]
    return f"{first.title}, after {first.source}" if first.source else first.title


def build_table(record: StudyRecord) -> Table:
    """Return the study's scores: its current plans, and then the earlier ones."""
    sections = [_section(scores) for scores in all_scores(record) if scores.rows]
    remarks = []
    if missing := record.not_run:
        command = record.plans[0].command_for_others.replace("DATASET", ",".join(missing))
        remarks.append(f"Not run on {', '.join(missing)}. To fill: {command}")
    return Table(study_title(record), sections, remarks)


def row_marks(versions: Iterable[RowScores]) -> str:
    """Return the marks after a row's name, given the row on each dataset that a line shows."""
    rows = list(versions)
    capped = any(scores.capped for scores in rows)
    guessed = any(scores.plan.has_settings and scores.row.guesses for scores in rows)
    marks = (notes.CAPPED if capped else "") + (notes.GUESSED if guessed else "")
    return order_mark(*(scores.row for scores in rows)) + (f" {marks}" if marks else "")


def group_headings(rows: Sequence[RowScores]) -> dict[int, str]:
    """Return each group's heading, by the row that it stands above."""
    headings, latest = {}, ""
    for place, scores in enumerate(rows):
        if scores.row.group and scores.row.group != latest:
            headings[place] = latest = scores.row.group
    return headings


def gain_text(gain: Gain, unpaired_level: float | None = None) -> str:
    """Return a relative gain, with a mark for each test that it passes."""
    if gain.relative is None:
        return ""
    tests = [
        (notes.PAIRED, gain.p_holm, LEVEL),
        (notes.UNPAIRED, gain.p_unpaired, unpaired_level or 0),
        (notes.BY_USERS, gain.p_users_holm, LEVEL),
    ]
    marks = [mark for mark, p, level in tests if p is not None and p < level]
    return f"{gain.relative:+z.1%}{''.join(marks)}"


def _section(plan_scores: PlanScores) -> Section:
    plan, rows = plan_scores.plan, plan_scores.rows
    columns = [("Method", [scores.row.label + row_marks([scores]) for scores in rows])]
    for key in dict.fromkeys(key for scores in rows for key in scores.row.swept):
        columns.append((key, [str(scores.row.swept.get(key, "")) for scores in rows]))
    emphasis: dict[tuple[int, int], Emphasis] = {}
    blocks = []
    for metric in plan.metrics:
        look, first = plan.look(metric), len(columns)
        emphasis |= leaders([scores.mean(metric) for scores in rows], look, first)
        columns.append((heading_of(look), [score_text(scores, metric) for scores in rows]))
        if len(rows) > 1 and metric not in COSTS:
            columns.append(
                ("Gain", [gain_text(g, plan.unpaired_level) for g in gains(rows, metric)])
            )
        if any(metric in scores.row.paper for scores in rows):
            printed, differences = zip(*(_paper(scores, metric) for scores in rows), strict=True)
            columns += [("Paper", list(printed)), ("Diff.", list(differences))]
        blocks.append(list(range(first, len(columns))))
    columns.append(("Seeds", [_seeds(scores) for scores in rows]))
    header, cells = zip(*columns, strict=True)
    return Section(
        plan_scores.title,
        list(header),
        [list(line) for line in zip(*cells, strict=True)],
        table_notes(plan_scores),
        emphasis,
        group_headings(rows),
        superseded=plan_scores.superseded,
        blocks=blocks,
    )


def score_text(scores: RowScores, metric: str) -> str:
    """Return a row's mean score, with its spread if it has one."""
    mean, std, text = scores.mean(metric), scores.std(metric), scores.plan.look(metric).text
    if mean is None:
        return GAP
    if std is not None and metric not in COSTS:
        return f"{text(mean)} ± {text(std)}"
    if scores.seedless and (interval := scores.user_interval(metric)):
        return f"{text(mean)} (±{text((interval[1] - interval[0]) / 2)})"
    return text(mean)


def _paper(scores: RowScores, metric: str) -> list[str]:
    mean, paper = scores.mean(metric), scores.row.paper.get(metric)
    if paper is None:
        return ["", ""]
    mark = notes.ON_TEST if scores.row.paper_on_test else ""
    return [f"{paper:.4f}{mark}", GAP if mean is None else f"{mean - paper:+z.4f}"]


def _seeds(scores: RowScores) -> str:
    if scores.complete:
        return "1 run" if scores.seedless else str(scores.planned)
    failed = f", {len(scores.failures)} failed" if scores.failures else ""
    return f"{len(scores.cells)} of {scores.planned}{failed}"
