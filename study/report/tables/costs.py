"""Each row's time and memory, and how much of the catalogue it recommends."""

import statistics
from collections.abc import Callable

from study.report.scores import PlanScores, all_scores, marked_title
from study.report.tables.build import study_title
from study.report.tables.notes import GAP, order_notes
from study.report.tables.table import Section, Table
from study.results.study_record import StudyRecord
from trainables.storage.records import CellResult


def _epoch_seconds(cell: CellResult) -> float | None:
    history = cell.history or cell.final_history
    return history[-1].seconds / len(history) if history else None


_MEASURES: list[tuple[str, str, Callable[[CellResult], float | None]]] = [
    ("Best epoch", ".0f", lambda cell: cell.best_epoch or None),
    ("Seconds an epoch", ".3g", _epoch_seconds),
    ("Seconds a run", ",.0f", lambda cell: cell.cost("seconds")),
    ("Peak MB", ",.0f", lambda cell: cell.peak_memory_mb),
    ("Coverage", ".1%", lambda cell: cell.reach.get("coverage")),
    ("Head recall", ".4f", lambda cell: cell.reach.get("head_recall")),
    ("Tail recall", ".4f", lambda cell: cell.reach.get("tail_recall")),
]
_MEANINGS = (
    "A run's seconds cover choosing the epoch, retraining and scoring. Memory is the whole "
    "process's. Coverage is the share of items in anyone's top 20. The head is the fifth of the "
    "items with the most training users; recall is at 20."
)


def costs_table(record: StudyRecord) -> Table | None:
    """Return a section for each plan that has a finished row, if any has."""
    sections = [section for scores in all_scores(record) if (section := _section(scores)).rows]
    return Table(f"Costs: {study_title(record)}", sections) if sections else None


def _section(plan_scores: PlanScores) -> Section:
    lines = []
    for scores in plan_scores.rows:
        if not scores.complete:
            continue
        line = [marked_title(scores.row)]
        for _, style, measure in _MEASURES:
            values = [value for value in map(measure, scores.cells) if value is not None]
            whole = len(values) == scores.planned
            line.append(format(statistics.fmean(values), style) if whole else GAP)
        lines.append(line)
    hardware = [cell.hardware for scores in plan_scores.rows for cell in scores.cells]
    machines = sorted({f"{each.device}, {each.cpu}, threads: {each.threads}" for each in hardware})
    notes = [f"Means over seeds, on {'; '.join(machines)}.", _MEANINGS]
    notes += order_notes(plan_scores.plan.rows)
    return Section(plan_scores.title, ["Method", *(name for name, *_ in _MEASURES)], lines, notes)
