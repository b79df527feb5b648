"""A study's figures as files, by name."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from search_spaces.schema.outputs import Figure
from study.report.figures import general, rcl
from study.report.figures.chart import Chart
from study.report.figures.drawing import render
from study.report.figures.searches import search_figures
from study.report.figures.styles import Style, styles_of
from study.report.scores import RowScores, current_scores
from study.report.tables.notes import figure_note
from study.report.tables.trials import row_searches
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord


class Kind(NamedTuple):
    """How to draw one kind of figure."""

    chart: Callable[[Figure, Sequence[RowScores]], Chart]
    shows: str = ""
    """A sentence for the caption, where the study's title would not tell."""
    needs: str = "the table's metrics"
    """What a finished row must have, to say why a figure was not drawn."""


_VECTORS = "measurements of its item vectors"
_BATCHES = "measurements of its batches, which need the ranking task and a model with vectors"

KINDS = {
    "line": Kind(general.line, "", "a swept key and the table's metrics"),
    "heatmap": Kind(general.heat_map, "", "two swept keys and the table's metrics"),
    "user-groups": Kind(general.by_group, "Scores by users' activity.", "stored lists"),
    "item-groups": Kind(general.by_group, "Scores by items' popularity.", "stored lists"),
    "cost": Kind(general.cost, "Scores against time."),
    "rows": Kind(general.by_row),
    "recall": Kind(general.recall, "Recall against the length of the list."),
    "ring": Kind(general.spread, "The directions of the item vectors; darker is denser.", _VECTORS),
    "angles": Kind(general.spread, "The density of the item vectors' directions.", _VECTORS),
    "curves": Kind(
        general.curves,
        "Scores during training.",
        "a score for each epoch in one of the table's metrics",
    ),
    "matched-temperature": Kind(rcl.matched_temperature, "", "the loss CL, WCL, PCL or RCL"),
    "layer-weights": Kind(rcl.layer_weights, "", "layer weights, at one depth for all its seeds"),
    "weighting": Kind(rcl.weighting, "", "a value in `gammas`"),
    "own-rank": Kind(rcl.own_rank, "", _BATCHES),
    "mined": Kind(rcl.mined, "", _BATCHES),
}


def figure_files(
    record: StudyRecord, styles: Mapping[str, Style] | None = None
) -> dict[str, bytes]:
    """Return the figures that the study asks for, and the plots of its searches.

    `styles` are those of the whole results folder. By default the study chooses its own.
    """
    styles = styles or styles_of([record])
    files = search_figures(row_searches(record), styles)
    for name, (figure, chart) in _charts(record).items():
        own = {
            label: styles[label]._replace(colour=colour)
            for label, colour in figure.colours.items()
            if label in styles
        }
        files |= render(name, replace(chart, styles={**styles, **own}, study=record.name))
    return files


def not_drawn(record: StudyRecord) -> list[str]:
    """Return a line for each figure that the study asks for and that has nothing to show."""
    return [
        f"The figure {name} is not drawn: no finished row has {KINDS[figure.kind].needs}."
        for name, (figure, chart) in _charts(record).items()
        if chart.is_empty
    ]


def _charts(record: StudyRecord) -> dict[str, tuple[Figure, Chart]]:
    """Return, by name, each figure that the plan of any dataset asks for, with its chart."""
    figures = [_with_axes(figure, plan) for plan in record.plans for figure in plan.figures]
    if not figures:
        return {}
    plans = current_scores(record)
    rows = [row for scores in plans for row in scores.rows]
    title, note = record.plans[0].title, figure_note(plans)
    charts = {}
    for name, figure in {_name(figure): figure for figure in figures}.items():
        chart = KINDS[figure.kind].chart(figure, rows)
        notes = " ".join(filter(None, [KINDS[figure.kind].shows, chart.note, note]))
        charts[name] = figure, replace(chart, title=title, note=notes)
    return charts


def _with_axes(figure: Figure, plan: PlanRecord) -> Figure:
    """Fill the axes that a figure leaves open: with the swept keys, or with epochs."""
    if figure.kind not in ("line", "heatmap"):
        default = "epoch" if figure.kind == "curves" else None
        return figure.model_copy(update={"x": figure.x or default})
    swept = dict.fromkeys(key for row in plan.rows for key in row.swept)
    free = iter(key for key in swept if key not in (figure.x, figure.y))
    x = figure.x or next(free, None)
    y = figure.y or next(free, None) if figure.kind == "heatmap" else None
    return figure.model_copy(update={"x": x, "y": y})


def _name(figure: Figure) -> str:
    axes = [re.sub(r"\W", "-", key.rpartition(".")[2]) for key in (figure.x, figure.y) if key]
    return "-".join([figure.kind, *axes])
