import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from study.report.figures.chart import Chart, Point, _figure, render
from study.report.figures.general import _layer_weights
from study.report.scores import RowScores
from tests.support import pairs_of, snapshot
from trainables.data import TrainingData
from trainables.diagnostics.in_batch import measure_batches
from trainables.encoders.collaborative.mf import MF
from trainables.settings import TrainSettings

FIGURES = {
    "depth/line-layers",
    "gamma/line-gamma",
    "lambda/line-lambda",
    "positives/line-positives",
    "layer-weights/layer-weights",
    "convergence/curves-epoch",
    "convergence/curves-seconds",
    "temperature/line-tau",
    "matched-temperature/line-tau",
    "matched-temperature/matched-temperature",
    "weighting/weighting",
    "mining/own-rank",
    "mining/mined",
}


def test_sensitivity_draws_every_figure_and_trains_shared_cells_once(quick, results):
    quick("ablation", "--seeds", 1)
    done = quick("sensitivity", "--seeds", 1)
    for ending in ("png", "pdf"):
        assert {f"{f.parent.name}/{f.stem}" for f in results.glob(f"*/*.{ending}")} == FIGURES
    plans = [json.loads(file.read_text()) for file in results.glob("*/plans/*.json")]
    keys = [row["cells"][0]["key"] for plan in plans for row in plan["rows"]]
    assert f"{len(set(keys)) - 7} cells to train, 6 done" in done.err
    assert len(keys) > len(set(keys)) == len(list(results.glob("cells/*")))

    shares = pd.read_csv(results / "layer-weights/layer-weights.csv")
    assert shares.note[0].startswith("One seed on tiny.")
    weights = shares["mean"].abs().groupby(shares.series)
    assert weights.size().tolist() == [2, 3, 4, 5] and np.allclose(weights.sum(), 1)
    weighting = pd.read_csv(results / "weighting/weighting.csv").set_index(["series", "x"])
    assert weighting["mean"]["gamma=3", 0.9] == pytest.approx(math.log(1 + math.e**0.9) ** 3)
    matched = pd.read_csv(results / "matched-temperature/matched-temperature.csv")
    assert 0.14 in matched[matched.method == "pLightGCN-WCL"].x.tolist()


def test_layer_weights_that_cancel_keep_their_signs_and_proportions():
    row = {"label": "pLightGCN-BPR", "swept": {}, "cells": [{}]}
    result = {"learned": {"layer_weights": [1, 1.5, -2.5]}}
    scores = RowScores({"dataset": "data", "synthetic": False}, row, [result], [])
    assert [point.mean for point in _layer_weights(None, [scores]).points] == [0.2, 0.3, -0.5]


def test_a_figure_holds_the_tables_numbers_and_is_redrawn_from_mlflow(quick, cli, results):
    quick("gamma", "--sweep", "loss.gamma=1,2", "--add", "Popularity")
    table = pd.read_csv(results / "gamma/table.csv").query("metric == 'recall_at_20'")
    points = pd.read_csv(results / "gamma/line-gamma.csv").query("y_label == 'Recall@20'")
    assert points.x.tolist() == [1, 2, 1, 2]
    assert (
        points[["mean", "std"]].values.tolist()
        == table[["mean", "std"]].values[[0, 1, 2, 2]].tolist()
    )

    shutil.rmtree(results / "gamma/plans")
    before = snapshot(results / "gamma")
    for name in ("gamma", "cells", "selections"):
        shutil.rmtree(results / name)
    cli("report", "--results", results)
    assert snapshot(results / "gamma") == before


def test_names_stay_text_in_a_figure():
    name = r"_$\notacommand{$"
    files = render("f", Chart(name, [Point(name, name, name, name, name, x, 0.5) for x in (1, 2)]))
    assert files["f.png"].startswith(b"\x89PNG") and name in files["f.csv"].decode()


def test_the_batch_measurement_finds_planted_validation_items():
    """Each user's vector is nearest their validation item, then their training item."""
    n = 40
    train = pairs_of([[user] for user in range(n)], n)
    validation = pairs_of([[(user + 1) % n] for user in range(n)], n)
    model = MF(MF.Config(dim=n), TrainingData(train))
    model.table.data = torch.cat([torch.eye(n) + 2 * torch.eye(n).roll(1, 1), torch.eye(n)])
    measured = measure_batches(
        model, TrainingData(train), validation, TrainSettings(), torch.device("cpu")
    )
    assert measured["held_out"][:3] == [1, 0, 0]
    assert measured["own_within"][:2] == [0, 1]
    assert 0.005 < measured["chance"] < 0.06


@pytest.mark.parametrize(
    ("values", "log", "marked"),
    [
        ([0.0822, 0.1, 0.107, 0.14, 0.2], True, [0.0822, 0.1, 0.14, 0.2]),
        ([0, 0.001, 0.01, 0.1, 1], False, [0, 0.1, 1]),
        ([0, 0.1, 0.2, 0.5, 0.7, 1], False, [0, 0.1, 0.2, 0.5, 0.7, 1]),
        ([0.05, 0.075, 0.1, 0.3, 0.4], True, [0.05, 0.075, 0.1, 0.3, 0.4]),
        ([2], False, [2]),
    ],
)
def test_each_value_is_marked_unless_its_label_would_overlap(values, log, marked):
    points = [Point("data", "x", "y", "MF", "MF", x, 1.0) for x in values]
    chart = Chart("", points, log_x=["x"] * log)
    (axes,) = _figure(chart, pd.DataFrame(points, dtype=object)).axes
    assert list(axes.get_xticks()) == marked
