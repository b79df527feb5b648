import io
import json
import math
import shutil
from dataclasses import replace
from itertools import pairwise
from typing import get_args

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import torch

from search_spaces.schema.outputs import Figure
from study.report.figures.chart import Chart, Point
from study.report.figures.drawing import _figure, render
from study.report.figures.files import KINDS, figure_files
from study.report.figures.rcl import layer_weights
from study.report.scores import current_scores
from tests.study.made_up import cell_of, record_of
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


@pytest.fixture
def no_pictures(monkeypatch):
    """Matplotlib takes a second a figure, so leave them blank. Lists the charts drawn."""
    charts = []

    def blank(chart, frame):
        charts.append(chart)
        return matplotlib.figure.Figure((0.1, 0.1))

    monkeypatch.setattr("study.report.figures.drawing._figure", blank)
    return charts


@pytest.mark.slow
def test_sensitivity_draws_every_figure_and_trains_shared_cells_once(quick, results, no_pictures):
    quick("ablation", "--seeds", 1)
    done = quick("sensitivity", "--seeds", 1)
    for ending in ("png", "pdf"):
        assert {f"{f.parent.name}/{f.stem}" for f in results.glob(f"*/*.{ending}")} == FIGURES
    plans = [json.loads(file.read_text()) for file in results.glob("*/plans/*.json")]
    keys = [row["cells"][0]["key"] for plan in plans for row in plan["rows"]]
    assert f"{len(set(keys)) - 7} cells to train, 6 done" in done.err
    assert len(keys) > len(set(keys)) == len(list(results.glob("cells/*")))

    shares = pd.read_csv(results / "layer-weights/layer-weights.csv")
    assert shares.note[0].startswith("One seed.")
    weights = shares["mean"].abs().groupby(shares.series)
    assert weights.size().tolist() == [2, 3, 4, 5] and np.allclose(weights.sum(), 1)
    weighting = pd.read_csv(results / "weighting/weighting.csv").set_index(["series", "x"])
    assert weighting["mean"]["gamma=3", 0.9] == pytest.approx(math.log(1 + math.e**0.9) ** 3)
    matched = pd.read_csv(results / "matched-temperature/matched-temperature.csv")
    assert 0.14 in matched[matched.method == "pLightGCN-WCL"].x.tolist()


def test_layer_weights_that_cancel_keep_their_signs_and_proportions():
    record = record_of({"X": [0.1]})
    record.cells["X/0"] = cell_of("X/0", 0.1, learned={"layer_weights": [1, 1.5, -2.5]})
    chart = layer_weights(None, current_scores(record)[0].rows)
    assert [point.mean for point in chart.points] == [0.2, 0.3, -0.5]


@pytest.mark.slow
def test_a_figure_holds_the_tables_numbers_and_is_redrawn_from_mlflow(quick, cli, results):
    quick("gamma", "--sweep", "loss.gamma=1,2", "--add", "Popularity")
    table = pd.read_csv(results / "gamma/table.csv").query("metric == 'recall_at_20'")
    points = pd.read_csv(results / "gamma/line-gamma.csv").query("y_label == 'Recall@20'")
    assert points.x.tolist() == [1, 2, 1, 2]
    columns = ["mean", "std"]
    np.testing.assert_array_equal(points[columns], table[columns].values[[0, 1, 2, 2]])

    shutil.rmtree(results / "gamma/plans")
    before = snapshot(results / "gamma")
    for name in ("gamma", "cells", "selections"):
        shutil.rmtree(results / name)
    cli("report", "--results", results)
    assert snapshot(results / "gamma") == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", get_args(Chart.__annotations__["kind"]))
def test_names_stay_text_in_each_kind_of_chart(kind):
    name = r"_$\notacommand{$"
    files = render(
        "f", Chart(name, [Point(name, name, name, name, name, x, 0.5) for x in (1, 2)], kind)
    )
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
    ("values", "log"),
    [([0.0822, 0.1, 0.107, 0.14, 0.2], True), ([0, 0.001, 0.01, 0.1, 1], False), ([2], False)],
)
def test_the_labels_of_an_axis_do_not_overlap(values, log):
    points = [Point("data", "x", "y", "MF", "MF", x, 1.0) for x in values]
    figure = _figure(Chart("", points, log_x=["x"] * log), pd.DataFrame(points, dtype=object))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    low, high = axes.get_xlim()
    labels = [each for each in axes.get_xticklabels() if low <= each.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels]
    assert boxes and all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_row_with_no_value_has_no_place_in_the_legend():
    points = [
        Point("data", "x", "y", name, name, 1, mean) for name, mean in [("A", 1), ("B", None)]
    ]
    (legend,) = _figure(Chart("", points), pd.DataFrame(points, dtype=object)).legends
    assert [text.get_text() for text in legend.texts] == ["A"]


def test_the_schema_and_the_report_know_the_same_kinds():
    assert set(get_args(Figure.model_fields["kind"].annotation)) == set(KINDS)


def test_figures_and_their_notes_come_from_every_datasets_plan(no_pictures):
    first = record_of({"X": [0.1, 0.2]}, "first", trials=5)
    second = record_of({"X": [0.1, 0.2]}, "second", set={"loss.tau": 1}, figures=[{"kind": "rows"}])
    files = figure_files(replace(first, plans=first.plans + second.plans))
    points = pd.read_csv(io.BytesIO(files["rows.csv"]))
    assert points.panel.tolist() == ["first", "second"]
    assert points.note[0] == (
        "Mean ± standard deviation over seeds. first: Tuned with 5 trials. second: Set: loss.tau=1."
    )


def test_a_figure_takes_its_colours_from_the_study(no_pictures):
    figure_files(record_of({"X": [0.1]}, figures=[{"kind": "rows", "colours": {"X": "#123456"}}]))
    (chart,) = no_pictures
    (axes,) = _figure(chart, pd.DataFrame(chart.points, dtype=object)).axes
    assert axes.lines[0].get_color() == "#123456"


@pytest.mark.slow
def test_the_paper_protocol_draws_the_measured_figures_or_says_why_not(
    quick, results, tmp_path, no_pictures
):
    kinds = ["ring", "angles", "own-rank", "mined"]
    figures = "".join(f'[[figure]]\nkind = "{kind}"\n' for kind in [*kinds, "layer-weights"])
    (tmp_path / "own.toml").write_text(f'methods = ["MF-CL"]\n{figures}')
    done = quick(tmp_path / "own.toml", "--protocol", "paper", "--seeds", 1)
    assert all((results / f"own-paper/{kind}.csv").exists() for kind in kinds)
    assert pd.read_csv(results / "own-paper/mined.csv").y_label[0].startswith("test items")
    reason = "layer-weights is not drawn: no finished row has layer weights"
    assert reason in done.err and reason in (results / "report.html").read_text()
