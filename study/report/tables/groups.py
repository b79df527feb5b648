"""Each row's scores by users' activity and by items' popularity."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from study.report.groups import AXES, Grouping
from study.report.measures import group_metrics, groupings
from study.report.scores import PlanScores, RowScores, caveats, current_scores, marked_title
from study.report.tables.build import study_title
from study.report.tables.notes import GAP, GROUP_NOTES, order_notes
from study.report.tables.table import Emphasis, Section, Table, heading_of, leaders
from study.results.study_record import StudyRecord


class Breakdown(NamedTuple):
    """One metric of one plan, by one kind of group."""

    scores: PlanScores
    grouping: Grouping
    metric: str

    def mean_and_std(self, row: RowScores, group: int) -> tuple[float | None, float | None]:
        """Return a group's mean and spread over the repeats, if every repeat has it."""
        values = row.group_values(self.grouping, group, self.metric)
        if len(values) < row.planned:
            return None, None
        return statistics.fmean(values), None if row.one_run else statistics.stdev(values)


def breakdowns(record: StudyRecord) -> Iterator[Breakdown]:
    """Yield what the study's figures of groups ask for."""
    for scores in current_scores(record):
        for figure, grouping in groupings(record, scores.plan):
            for metric in group_metrics(scores.plan, figure):
                yield Breakdown(scores, grouping, metric)


def groups_table(record: StudyRecord) -> Table | None:
    """Return a section for each dataset, kind of group and metric, if the study asks for any."""
    sections = list(map(_section, breakdowns(record)))
    return Table(study_title(record), sections) if sections else None


def _section(breakdown: Breakdown) -> Section:
    scores, grouping, metric = breakdown
    look = scores.plan.look(metric)
    columns = [[marked_title(row.row) for row in scores.rows]]
    emphasis: dict[tuple[int, int], Emphasis] = {}
    for group in range(len(grouping.labels)):
        means = [breakdown.mean_and_std(row, group)[0] for row in scores.rows]
        emphasis |= leaders(means, look, len(columns))
        columns.append([GAP if mean is None else look.text(mean) for mean in means])
    sizes = [grouping.by.capitalize(), *(f"{size:,}" for size in grouping.sizes)]
    return Section(
        f"{scores.title}, {heading_of(look)} by the {AXES[grouping.by]}",
        ["Method", *grouping.labels],
        [*(list(line) for line in zip(*columns, strict=True)), sizes],
        [
            f"{scores.plan.protocol.caption} Means over seeds.",
            GROUP_NOTES[grouping.by],
            *order_notes(scores.plan.rows),
        ],
        emphasis,
        footer=1,
    )


def groups_frame(record: StudyRecord) -> pd.DataFrame:
    """Return the lines of `groups.csv`: one for each row, metric and group."""
    lines = []
    for breakdown in breakdowns(record):
        scores, grouping, metric = breakdown
        for row in scores.rows:
            for group, label in enumerate(grouping.labels):
                mean, std = breakdown.mean_and_std(row, group)
                lines.append(
                    {
                        "dataset": scores.plan.dataset,
                        "method": row.row.title,
                        "metric": metric,
                        "by": grouping.by,
                        "group": group + 1,
                        "training_pairs": label,
                        "size": grouping.sizes[group],
                        "mean": mean,
                        "std": std,
                        "uses_order": row.row.uses_order,
                        "note": caveats(scores.plan),
                    }
                )
    return pd.DataFrame(lines, dtype=object)
