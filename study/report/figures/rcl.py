"""The figures about RCL and pLightGCN (Tang et al., 2023)."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from search_spaces.schema.outputs import Figure
from study.report.figures.chart import REFERENCE, Chart, Point
from study.report.figures.general import measured, row_point, score_points
from study.report.scores import RowScores

# The slope of log softplus at 0. It is nearly linear on [-1, 1], so gamma acts like a lower tau.
_SLOPE = 0.5 / math.log(2)
_MATCHED = f"matched tau,\n1/(1/tau + {_SLOPE:.2f} gamma)"


def matched_temperature(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each metric against the temperature that a row's gamma and tau amount to.

    If the weighting is only a lower temperature, WCL lies on CL's line and RCL on PCL's.
    """
    points: list[Point] = []
    for scores in rows:
        if scores.complete and scores.cells[0].code.get("loss", [""])[0] == "Contrastive":
            settings = [cell.settings for cell in scores.cells]
            matched = [
                1 / (1 / each["loss.tau"] + _SLOPE * each["loss.gamma"]) for each in settings
            ]
            x = float(f"{statistics.fmean(matched):.3g}")  # so that matched rows share an x
            points += score_points(figure, scores, _MATCHED, x, "loss.tau")
    return Chart("", points, log_x=[_MATCHED])


def layer_weights(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Each layer's weight, divided by the sum of the weights' absolute values."""
    points = []
    for scores, learned in measured(rows, "layer_weights"):
        shares = [[weight / sum(map(abs, each)) for weight in each] for each in learned]
        if len(set(map(len, shares))) == 1:  # tuning may give the seeds different depths
            for layer, values in enumerate(zip(*shares, strict=True)):
                points.append(row_point(scores, ("layer", "share of the weights"), layer, values))
    return Chart("", points)


def weighting(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """The weight that WCL gives a sample, against its cosine."""
    point = partial(Point, "", "cosine c", "softplus(c) ^ gamma", "pLightGCN-WCL")
    points = [
        point(f"gamma={gamma:g}", step / 20, math.log1p(math.exp(step / 20)) ** gamma)
        for gamma in figure.gammas
        for step in range(-20, 21)
    ]
    return Chart("", points, "curves")


def own_rank(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """Where a training pair's own item ranks within its batch."""
    labels = "rank within the batch", "share of positives at or above it"
    points, chances = [], []
    for scores, batches in measured(rows, "in_batch"):
        ranks = batches[0]["ranks"]
        if all(each["ranks"] == ranks for each in batches):
            for place, rank in enumerate(ranks):
                shares = [each["own_within"][place] for each in batches]
                points.append(row_point(scores, labels, rank, shares))
                chances.append(rank / ranks[-1])
    return Chart("", _with_chance(points, chances), "curves", log_x=[labels[0]])


def mined(figure: Figure, rows: Sequence[RowScores]) -> Chart:
    """How often the item in each of a batch's first places is a held-out item of the user."""
    points, chances = [], []
    for scores, batches in measured(rows, "in_batch"):
        part = scores.plan.protocol.chooses_on
        labels = "place within the batch", f"{part} items, as a share of the unseen items there"
        shares = zip(*(each["held_out"] for each in batches), strict=False)
        for place, values in enumerate(shares, start=1):
            points.append(row_point(scores, labels, place, values))
            chances.append(statistics.fmean(each["chance"] for each in batches))
    return Chart("", _with_chance(points, chances))


def _with_chance(points: Sequence[Point], chances: Sequence[float]) -> list[Point]:
    """Add the line of chance. It depends on the data alone, so one a panel is enough."""
    lines = {
        (point.panel, point.x): replace(point, method="", series=REFERENCE, mean=chance, std=None)
        for point, chance in zip(points, chances, strict=True)
    }
    return [*points, *lines.values()]
