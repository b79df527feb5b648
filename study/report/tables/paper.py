"""The two tables that a paper prints: results with datasets side by side, and the settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from search_spaces.schema.ranges import Range
from study.report.scores import PlanScores, RowScores, current_scores, marked_title
from study.report.statistics.gains import improvement, ours_and_baselines
from study.report.tables.build import gain_text, group_headings, row_marks, study_title
from study.report.tables.notes import GAP, order_notes, paper_notes
from study.report.tables.table import Emphasis, Section, Table, heading_of, leaders
from study.results.study_record import StudyRecord
from trainables.metrics import COSTS

_FOOTER = ["Improvement", "p, over seeds", "p, over users"]


def paper_table(record: StudyRecord) -> Table | None:
    """Return the means on every dataset, and our row's improvement. A sweep has no such table."""
    plans = [scores for scores in current_scores(record) if len(scores.rows) > 1]
    versions: dict[str, list[RowScores]] = {}
    for scores in (row for plan in plans for row in plan.rows):
        versions.setdefault(scores.row.title, []).append(scores)
    if not plans or any(each.row.swept for rows in versions.values() for each in rows):
        return None
    columns = [[*(title + row_marks(rows) for title, rows in versions.items()), *_FOOTER]]
    header, above = ["Method"], [""]
    blocks: list[Sequence[int]] = []
    emphasis: dict[tuple[int, int], Emphasis] = {}
    for plan_scores in plans:
        by_title = {each.row.title: each for each in plan_scores.rows}
        for metric in plan_scores.plan.metrics:
            look = plan_scores.plan.look(metric)
            means = [by_title[name].mean(metric) if name in by_title else None for name in versions]
            emphasis |= leaders(means, look, len(columns))
            scores_text = [GAP if mean is None else look.text(mean) for mean in means]
            columns.append([*scores_text, *_improvement(plan_scores, metric)])
            header.append(heading_of(look))
            above.append(plan_scores.title)
        own = range(len(columns) - len(plan_scores.plan.metrics), len(columns))
        blocks += [own] if len(own) <= 6 else [[column] for column in own]
    *body, gain, by_seeds, by_users = (list(line) for line in zip(*columns, strict=True))
    footer = [gain, *(line for line in (by_seeds, by_users) if any(line[1:]))]
    ours = dict.fromkeys(ours_and_baselines(scores.rows)[0].row.title for scores in plans)
    section = Section(
        "",
        header,
        body + footer,
        paper_notes(plans, " or ".join(ours)),
        emphasis,
        group_headings([rows[0] for rows in versions.values()]),
        blocks=blocks,
        above=above,
        footer=len(footer),
    )
    return Table(study_title(record), [section])


def _improvement(scores: PlanScores, metric: str) -> list[str]:
    if metric in COSTS:
        return ["", "", ""]
    gain = improvement(scores.rows, metric)
    p_values = [
        "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
        for p in (gain.p_holm, gain.p_users_holm)
    ]
    return [gain_text(gain) or GAP, *p_values]


def settings_table(record: StudyRecord) -> Table | None:
    """Return, for each dataset, what was searched and chosen, with the other settings as notes."""
    plans = [scores for scores in current_scores(record) if scores.plan.trials]
    sections = [section for scores in plans if (section := _settings_section(scores)).rows]
    return Table(f"Settings: {study_title(record)}", sections) if sections else None


def _settings_section(plan_scores: PlanScores) -> Section:
    lines: list[list[str]] = []
    fixed: dict[str, list[str]] = {}
    for scores in plan_scores.rows:
        ranges = _ranges(scores)
        by_split = {each.split_seed: each.winner for each in scores.row.cells}
        for place, (key, span) in enumerate(ranges.items()):
            chosen = [
                _value(winner.settings[key]) if winner and key in winner.settings else GAP
                for winner in by_split.values()
            ]
            lines.append(
                [
                    "" if place else marked_title(scores.row),
                    key,
                    range_text(span),
                    ", ".join(chosen),
                ]
            )
        if scores.cells:
            settings = scores.cells[0].settings.items()
            fixed[scores.row.title] = [f"{k}={_value(v)}" for k, v in settings if k not in ranges]
    plan = plan_scores.plan
    splits = list(dict.fromkeys(str(each.split_seed) for each in plan.repeats()))
    chosen_title = "Chosen" if len(splits) < 2 else f"Chosen on splits {', '.join(splits)}"
    metric = plan.look(plan.selection_metric).title
    notes = [f"Each row had {plan.trials} trials a split, compared by validation {metric}."]
    notes += order_notes(plan.rows) + _fixed_notes(fixed)
    header = ["Method", "Setting", "Range", chosen_title]
    return Section(plan_scores.title, header, lines, notes, numeric=False)


def _fixed_notes(fixed: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each setting that was not searched once, after the rows that share its value."""
    settings_by_rows = defaultdict(list)
    for setting in dict.fromkeys(setting for each in fixed.values() for setting in each):
        settings_by_rows[", ".join(row for row in fixed if setting in fixed[row])].append(setting)
    return [f"Fixed in {rows}: {', '.join(each)}." for rows, each in settings_by_rows.items()]


def _ranges(scores: RowScores) -> dict[str, Range]:
    """Return the ranges searched, except of keys that have no effect in any winner."""
    searches = [scores.study.searches.get(each.search or "") for each in scores.row.cells]
    ranges = {key: span for search in searches if search for key, span in search.ranges.items()}
    in_effect = {key for each in scores.row.cells if each.winner for key in each.winner.settings}
    return {key: span for key, span in ranges.items() if key in in_effect or not in_effect}


def range_text(span: Range) -> str:
    """Return a search's range, in words."""
    ends: Sequence[str] = [_value(each) for each in span.extremes]
    if span.choices:
        return f"{{{', '.join(ends)}}}"
    return " to ".join(ends) + (", log" if span.log else "")


def _value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
