"""The figures that suit any method. Each function turns a study's rows into a chart."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from search_spaces.schema.outputs import Figure
from study.display.names import dataset_title
from study.report.figures.chart import Chart, Point
from study.report.groups import AXES, GROUPED_BY
from study.report.measures import group_metrics, groupings
from study.report.scores import RowScores, marked_title, order_mark
from study.report.tables.notes import GROUP_NOTES
from study.results.records import PlanRecord
from trainables.metrics import COSTS, STORED, cutoff

_AXES = {
    "encoder.layers": "layers",
    "loss.positives": "potential positives",
    "data.fraction": "share of the training pairs",
    "data.noise": "false pairs, as a share of the true ones",
}
_MOST_METRICS = 4


def row_point(
    scores: RowScores, labels: tuple[str, str], x: object, values: Sequence[float], along: str = ""
) -> Point:
    """Return the mean and spread of `values`, one for each repeat, as a point of a row's series.

    `along` is the swept key on the x axis. The other swept keys tell the series apart.
    """
    row, whole = scores.row, len(values) == scores.planned
    others = [f"{key.partition('.')[2]}={v}" for key, v in row.swept.items() if key != along]
    is_number = isinstance(x, int | float) and not isinstance(x, bool)
    return Point(
        dataset_title(scores.plan),
        *labels,
        method=row.label,
        series=", ".join([row.label, *others]) + order_mark(row),
        x=x if is_number else str(x),
        mean=statistics.fmean(values) if whole else None,
        std=statistics.stdev(values) if whole and not scores.one_run else None,
        seeds=len(values),
    )


def _metrics(figure: Figure, plan: PlanRecord) -> list[str]:
    scores = [metric for metric in plan.metrics if metric not in COSTS]
    return figure.metrics or scores[:_MOST_METRICS] or [plan.selection_metric]


def _metric_label(plan: PlanRecord, metric: str) -> str:
    part = "validation " if plan.protocol.scored_part == "validation" else ""
    return part + plan.look(metric).title


def _axis(key: str | None) -> str:
    return _AXES.get(str(key), str(key).partition(".")[2])


def score_points(
    figure: Figure, scores: RowScores, x_label: str, x: object, along: str
) -> Iterator[Point]:
    """Yield a row's point for each of the figure's metrics."""
    for metric in _metrics(figure, scores.plan):
        labels = x_label, _metric_label(scores.plan, metric)
        yield row_point(scores, labels, x, scores.values(metric), along)


def measured(rows: Sequence[RowScores], name: str) -> Iterator[tuple[RowScores, list[Any]]]:
    """Yield each finished row whose cells all hold this measurement, with the measurements."""
    for scores in rows:
        if scores.complete and all(name in cell.learned for cell in scores.cells):
            yield scores, [cell.learned[name] for cell in scores.cells]


def line(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each metric against a swept key. A row that lacks the key is drawn level."""
    key, label = str(figure.x), _axis(figure.x)
    swept = dict.fromkeys(scores.row.swept[key] for scores in rows if key in scores.row.swept)
    points: list[Point] = []
    for scores in rows:
        for x in [scores.row.swept[key]] if key in scores.row.swept else swept:
            points += score_points(figure, scores, label, x, key)
    return Chart("", points, log_x=[label] if figure.log_x else [])


def heat_map(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """A metric over two swept keys, with a panel for each dataset, method and metric."""
    points = []
    for scores in rows:
        others = dict(scores.row.swept)
        x, y = others.pop(str(figure.x), None), others.pop(str(figure.y), None)
        if x is None or y is None:
            continue
        name = ", ".join([scores.row.label, *(f"{_axis(k)}={v}" for k, v in others.items())])
        for point in score_points(figure, scores, _axis(figure.x), x, ""):
            panel = f"{point.panel}: {name}{order_mark(scores.row)}, {point.y_label}"
            points.append(replace(point, panel=panel, y_label=_axis(figure.y), series=str(y)))
    return Chart("", points, "heatmap")


def by_group(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each metric by users' activity, or by items' popularity."""
    points, by = [], GROUPED_BY[figure.kind]
    for scores in rows:
        cut = {(each.kind, each.groups): own for each, own in groupings(scores.study, scores.plan)}
        if grouping := cut.get((figure.kind, figure.groups)):
            metrics = group_metrics(scores.plan, figure)
            for metric in metrics if figure.metrics else metrics[:_MOST_METRICS]:
                labels = AXES[by], _metric_label(scores.plan, metric)
                for group, name in enumerate(grouping.labels):
                    values = scores.group_values(grouping, group, metric)
                    points.append(row_point(scores, labels, name, values))
    return Chart("", points, note=GROUP_NOTES[by])


def cost(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each metric against the time that a cell takes."""
    points: list[Point] = []
    for scores in rows:
        if seconds := scores.mean("seconds"):
            points += score_points(figure, scores, "seconds", seconds, "")
    note = "Seconds cover choosing the epoch, retraining and scoring, but no search."
    return Chart("", points, "scatter", ["seconds"], note)


def by_row(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each row's metrics, one row above another."""
    points = [
        point
        for scores in rows
        for point in score_points(figure, scores, "", marked_title(scores.row), "")
    ]
    return Chart("", [replace(p, x_label=p.y_label, y_label="") for p in points], "rows")


def recall(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Recall@K against K."""
    points = [
        row_point(scores, ("K", "Recall@K"), cutoff(metric), scores.values(metric))
        for scores in rows
        for metric in STORED[scores.plan.task]
        if metric.startswith("recall_at_")
    ]
    return Chart("", points, log_x=["K"])


def spread(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """The angles of the item vectors, for the first seed, since seeds' planes do not line up."""
    points = []
    for scores, spreads in measured(rows, "spread"):
        uniformity = row_point(scores, ("", ""), 0, [each["uniformity"] for each in spreads])
        over_seeds = "" if uniformity.std is None else f" ± {uniformity.std:.2f}"
        panel = f"{uniformity.panel}: {uniformity.series}\n"
        panel += f"uniformity {uniformity.mean:.2f}{over_seeds} at width {spreads[0]['width']}"
        counts = np.array(spreads[0]["angles"], float)
        width = 2 * math.pi / len(counts)
        density = gaussian_filter1d(counts / counts.sum() / width, 1.5, mode="wrap")
        labels = panel, "angle", "density", uniformity.method, uniformity.series
        for place, y in enumerate(density):
            points.append(Point(*labels, (place + 0.5) * width - math.pi, float(y)))
    return Chart("", points, "ring" if figure.kind == "ring" else "curves")


def curves(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each epoch's scores, until the first seed stopped, so that every mean is over all seeds.

    Against seconds, a model that has no epochs is one point.
    """
    points = []
    x_label = "epoch" if figure.x == "epoch" else "seconds of training"
    for scores in rows:
        part = scores.plan.protocol.chooses_on
        histories = [c.final_history if part == "test" else c.history for c in scores.cells]
        for metric in _metrics(figure, scores.plan):
            if not all(metric in epoch.metrics for history in histories for epoch in history):
                continue  # it is measured only once, at the end
            labels = x_label, f"{part} {scores.plan.look(metric).title}"
            if figure.x == "seconds" and scores.complete and not any(histories):
                points += _fitted_once(scores, labels, metric)
            for epochs in zip(*histories, strict=False):
                x = statistics.mean(getattr(epoch, str(figure.x)) for epoch in epochs)
                points.append(row_point(scores, labels, x, [e.metrics[metric] for e in epochs]))
    return Chart("", points, "curves")


def _fitted_once(scores: RowScores, labels: tuple[str, str], metric: str) -> list[Point]:
    part = scores.plan.protocol.chooses_on
    stage = "final_seconds" if part == "test" else "select_seconds"
    values = [cell.scores(part)[metric] for cell in scores.cells if metric in cell.scores(part)]
    seconds = statistics.fmean(cell.timings[stage] for cell in scores.cells)
    return [row_point(scores, labels, seconds, values)] if values else []
