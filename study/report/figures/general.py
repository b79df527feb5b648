"""A study's figures: each kind turns the cells' results into a chart."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from search_spaces.schema.outputs import Figure
from study.display.names import dataset_title, metric_title
from study.report.figures.chart import REFERENCE, Chart, Point, render
from study.report.scores import RowScores, row_scores
from study.tracking.studies import StudyRecord
from trainables.evaluation import METRICS

# The slope of log softplus at 0. It is nearly linear on [-1, 1], so gamma acts like a lower tau.
_SLOPE = 0.5 / math.log(2)
_MATCHED = f"matched tau = 1 / (1/tau + {_SLOPE:.2f} gamma)"
_AXES = {"encoder.layers": "layers", "loss.positives": "potential positives"}


def study_figures(record: StudyRecord) -> dict[str, bytes]:
    rows = [scores for plan in record.plans for scores in row_scores(record, plan)]
    plan = record.plans[0]
    files: dict[str, bytes] = {}
    notes = ["Epoch chosen on test data." if plan["protocol"] == "paper" else ""]
    notes += ["Validation scores." if plan["protocol"] == "validation-only" else ""]
    notes += ["Mean ± standard deviation over seeds." if any(r.planned > 1 for r in rows) else ""]
    single = dict.fromkeys(dataset_title(scores.plan) for scores in rows if scores.planned == 1)
    notes += [f"One seed on {', '.join(single)}." if single else ""]
    notes += [f"Set: {key}={value}." for key, value in plan["set"].items()]
    notes += [f"Tuned with {plan['trials']} trials." if plan["trials"] else ""]
    notes += ["" if all(scores.complete for scores in rows) else "Unfinished rows are left out."]
    for figure in map(Figure.model_validate, plan["figures"]):
        chart = _KINDS[figure.kind](figure, rows)
        name = "-".join(filter(None, [figure.kind, figure.x and figure.x.rpartition(".")[2]]))
        files |= render(
            name, replace(chart, title=plan["title"], note=" ".join(filter(None, notes)))
        )
    return files


def _point(
    scores: RowScores, labels: tuple[str, str], x: object, values: Sequence[float], along: str = ""
) -> Point:
    """`along` is the swept key on the x axis. The others tell the series apart."""
    row = scores.row
    others = [f"{key.partition('.')[2]}={v}" for key, v in row["swept"].items() if key != along]
    return Point(
        dataset_title(scores.plan),
        *labels,
        method=row["label"],
        series=", ".join([row["label"], *others]),
        x=x if isinstance(x, int | float) and not isinstance(x, bool) else str(x),
        mean=statistics.fmean(values) if scores.complete else None,
        std=statistics.stdev(values) if scores.complete and len(values) > 1 else None,
        seeds=len(values),
    )


def _score_points(scores: RowScores, x_label: str, x: object, along: str) -> Iterator[Point]:
    part = "validation " if scores.plan["protocol"] == "validation-only" else ""
    for metric in scores.plan["metrics"]:
        yield _point(
            scores, (x_label, part + metric_title(metric)), x, scores.values(metric), along
        )


def _line(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """A row that lacks the swept key is the same at every x, so it is drawn level."""
    key = str(figure.x)
    label = _AXES.get(key, key.partition(".")[2])
    swept = dict.fromkeys(scores.row["swept"][key] for scores in rows if key in scores.row["swept"])
    points = [
        point
        for scores in rows
        for x in ([scores.row["swept"][key]] if key in scores.row["swept"] else swept)
        for point in _score_points(scores, label, x, key)
    ]
    return Chart("", points, log_x=[label] if figure.log_x else [])


def _rows(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    points = [
        point for scores in rows for point in _score_points(scores, "", scores.row["title"], "")
    ]
    return Chart("", [replace(p, x_label=p.y_label, y_label="") for p in points], "rows")


def _recall(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    points = [
        _point(scores, ("K", "Recall@K"), int(metric.rpartition("_")[2]), scores.values(metric))
        for scores in rows
        for metric in METRICS[scores.plan["task"]]
        if metric.startswith("recall_at_")
    ]
    return Chart("", points, log_x=["K"])


def _spread(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """The picture is the first seed's, since seeds' planes do not line up."""
    points = []
    for scores in rows:
        if not scores.complete or any("spread" not in each["learned"] for each in scores.results):
            continue
        spreads = [result["learned"]["spread"] for result in scores.results]
        uniformity = _point(scores, ("", ""), 0, [spread["uniformity"] for spread in spreads])
        over_seeds = "" if uniformity.std is None else f" ± {uniformity.std:.2f}"
        panel = f"{uniformity.panel}: {uniformity.series}\n"
        panel += f"uniformity {uniformity.mean:.2f}{over_seeds} at width {spreads[0]['width']}"
        counts = np.array(spreads[0]["angles"], float)
        width = 2 * math.pi / len(counts)
        density = gaussian_filter1d(counts / counts.sum() / width, 1.5, mode="wrap")
        labels = panel, "angle", "density", uniformity.method, uniformity.series
        points += [
            Point(*labels, (n + 0.5) * width - math.pi, float(y)) for n, y in enumerate(density)
        ]
    return Chart("", points, "ring" if figure.kind == "ring" else "curves")


def _matched_temperature(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """If the weighting is only a lower temperature, WCL lies on CL's line and RCL on PCL's."""
    points: list[Point] = []
    for scores in rows:
        settings = [result["settings"] for result in scores.results]
        if scores.complete and scores.results[0]["code"].get("loss", [""])[0] == "Contrastive":
            matched = [
                1 / (1 / each["loss.tau"] + _SLOPE * each["loss.gamma"]) for each in settings
            ]
            x = float(f"{statistics.fmean(matched):.3g}")  # so that matched rows share a tick
            points += _score_points(scores, _MATCHED, x, "loss.tau")
    return Chart("", points, log_x=[_MATCHED])


def _curves(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """A curve ends where the first of its seeds stopped, so that every mean is over all seeds."""
    points = []
    for scores in rows:
        on_test = scores.plan["protocol"] == "paper"
        histories = [result["final_history" if on_test else "history"] for result in scores.results]
        for metric in scores.plan["metrics"]:
            if not all(metric in epoch["metrics"] for history in histories for epoch in history):
                continue  # labelled data is ranked only once, at the end
            y_label = f"{'test' if on_test else 'validation'} {metric_title(metric)}"
            labels = "epoch" if figure.x == "epoch" else "seconds of training", y_label
            for epochs in zip(*histories, strict=False):
                x = statistics.mean(epoch[figure.x] for epoch in epochs)
                points.append(_point(scores, labels, x, [e["metrics"][metric] for e in epochs]))
    return Chart("", points, "curves")


def _layer_weights(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    points = []
    for scores in rows:
        learned = [result["learned"].get("layer_weights", []) for result in scores.results]
        shares = [[weight / sum(map(abs, each)) for weight in each] for each in learned]
        if len(set(map(len, shares))) == 1:  # tuning may give the seeds different depths
            for layer, values in enumerate(zip(*shares, strict=True)):
                points.append(_point(scores, ("layer", "share of the weights"), layer, values))
    return Chart("", points)


def _weighting(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    point = partial(Point, "", "cosine c", "softplus(c) ^ gamma", "pLightGCN-WCL")
    points = [
        point(f"gamma={gamma:g}", step / 20, math.log1p(math.exp(step / 20)) ** gamma)
        for gamma in figure.gammas
        for step in range(-20, 21)
    ]
    return Chart("", points, "curves")


def _batches(rows: Sequence[RowScores]) -> Iterator[tuple[RowScores, list[dict]]]:
    for scores in rows:
        if scores.complete and all("in_batch" in result["learned"] for result in scores.results):
            yield scores, [result["learned"]["in_batch"] for result in scores.results]


def _with_chance(points: Sequence[Point], chances: Sequence[float]) -> list[Point]:
    """Chance depends on the data alone, so one line a panel is enough."""
    lines = {
        (point.panel, point.x): replace(point, method="", series=REFERENCE, mean=chance, std=None)
        for point, chance in zip(points, chances, strict=True)
    }
    return [*points, *lines.values()]


def _own_rank(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    labels = "rank within the batch", "share of positives at or above it"
    points, chances = [], []
    for scores, measured in _batches(rows):
        ranks = measured[0]["ranks"]
        if all(each["ranks"] == ranks for each in measured):
            for place, rank in enumerate(ranks):
                points.append(
                    _point(scores, labels, rank, [m["own_within"][place] for m in measured])
                )
                chances.append(rank / ranks[-1])
    return Chart("", _with_chance(points, chances), "curves", log_x=[labels[0]])


def _mined(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    labels = "place within the batch", "validation items, as a share\nof the unseen items there"
    points, chances = [], []
    for scores, measured in _batches(rows):
        shares = zip(*(each["held_out"] for each in measured), strict=False)
        for place, values in enumerate(shares, start=1):
            points.append(_point(scores, labels, place, values))
            chances.append(statistics.fmean(each["chance"] for each in measured))
    return Chart("", _with_chance(points, chances))


_KINDS: dict[str, Callable[[Figure, Sequence[RowScores]], Chart]] = {
    "line": _line,
    "rows": _rows,
    "recall": _recall,
    "ring": _spread,
    "angles": _spread,
    "matched-temperature": _matched_temperature,
    "curves": _curves,
    "layer-weights": _layer_weights,
    "weighting": _weighting,
    "own-rank": _own_rank,
    "mined": _mined,
}
