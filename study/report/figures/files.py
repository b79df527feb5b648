"""A study's figures as files, by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from search_spaces.schema.outputs import Figure
from study.report.figures import general, rcl
from study.report.figures.chart import Chart, render
from study.report.figures.searches import search_figures
from study.report.scores import RowScores, current_scores
from study.report.tables.notes import figure_note
from study.report.tables.trials import row_searches
from study.results.study_record import StudyRecord


class Kind(NamedTuple):
    """How to draw one kind of figure."""

    chart: Callable[[Figure, Sequence[RowScores]], Chart]
    needs: str = "the table's metrics"
    """What a finished row must have, to say why a figure was not drawn."""


_VECTORS = "measurements of its item vectors"
_BATCHES = "measurements of its batches, which need the ranking task and a model with vectors"

KINDS = {
    "line": Kind(general.line),
    "rows": Kind(general.by_row),
    "recall": Kind(general.recall),
    "ring": Kind(general.spread, _VECTORS),
    "angles": Kind(general.spread, _VECTORS),
    "curves": Kind(general.curves, "a score for each epoch in one of the table's metrics"),
    "matched-temperature": Kind(rcl.matched_temperature, "the loss CL, WCL, PCL or RCL"),
    "layer-weights": Kind(rcl.layer_weights, "layer weights, at one depth for all its seeds"),
    "weighting": Kind(rcl.weighting, "a value in `gammas`"),
    "own-rank": Kind(rcl.own_rank, _BATCHES),
    "mined": Kind(rcl.mined, _BATCHES),
}


def figure_files(record: StudyRecord) -> dict[str, bytes]:
    """Return the figures that the study asks for, and the plots of its searches."""
    files = search_figures(row_searches(record))
    for name, (_, chart) in _charts(record).items():
        files |= render(name, chart)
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
    figures = {_name(figure): figure for plan in record.plans for figure in plan.figures}
    if not figures:
        return {}
    plans = current_scores(record)
    rows = [row for scores in plans for row in scores.rows]
    title, note = record.plans[0].title, figure_note(plans)
    charts = {}
    for name, figure in figures.items():
        chart = KINDS[figure.kind].chart(figure, rows)
        charts[name] = figure, replace(chart, title=title, note=note, colours=figure.colours)
    return charts


def _name(figure: Figure) -> str:
    return f"{figure.kind}-{figure.x.rpartition('.')[2]}" if figure.x else figure.kind
