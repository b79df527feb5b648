"""A results folder that release 0.1.0 (commit 86f3274) wrote opens whole, and its work goes on.

`format-1.tar.xz` holds a generated log, a plug-in loss, and the folder that the three commands
below left. The search was interrupted in the middle of a trial. Never rebuild the archive with
later code: a new format gets an archive of its own.
"""

import json
import tarfile
import time
from pathlib import Path

import pandas as pd
import pytest

from study import api
from tests.support import mlflow_runs, snapshot

pytestmark = pytest.mark.slow

# `--recipe paper` is the changelog's upgrade step: the release had no other recipe.
SHORT = (
    "--datasets shop.csv --inline --seeds 2 --set train.epochs=3 --set encoder.dim=4 --recipe paper"
)
GRID = f"grid --encoders Popularity,EASE,pLightGCN --losses RCL {SHORT}"
LABELLED = (
    "grid --encoders KGIC --losses BPR --validation-only --inline --seeds 1 --datasets demo "
    "--set train.epochs=1 --set encoder.dim=2 --recipe paper"
)
SEARCH = f"search --encoders MF --losses hinge.py:Hinge --trials 5 {SHORT}"


@pytest.fixture
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})
    return tmp_path / "results"


def read(file):
    return json.loads(file.read_text())


def test_finished_cells_are_reported_reused_and_recommended_from(released, cli):
    cells = snapshot(released / "cells")
    runs = {run.info.run_id for run in mlflow_runs(released)}
    stored = pd.read_csv(released / "grid/runs.csv")
    assert len(runs) == 7

    assert cli("report").status == 0
    assert api.scores("grid").value.tolist() == pytest.approx(stored.value.tolist())
    for command in (GRID, LABELLED):
        done = cli(*command.split())
        assert done.status == 0 and "0 cells to train" in done.err, done.err
    assert pd.read_csv(released / "grid/runs.csv")[stored.columns].equals(stored)
    assert snapshot(released / "cells") == cells
    assert {run.info.run_id for run in mlflow_runs(released)} == runs

    best = stored.query("metric == 'recall_at_20'").groupby("method").validation.mean().idxmax()
    assert f"{best}, from grid" in cli("recommend", "--datasets", "shop.csv", "--top", 3).err
    assert len(pd.read_csv(released / "recommendations/shop.csv")) == 60 * 3


def test_a_half_finished_search_goes_on_from_its_checkpoint(released, cli):
    (summary,) = released.glob("searches/*/search.json")
    (checkpoint,) = released.glob("selections/*/checkpoint.pt")
    *ended, interrupted = read(summary)["trials"]
    assert ended and interrupted["state"] == "running"

    resumed = time.time()
    done = cli(*SEARCH.split())
    assert done.status == 0 and f"{5 - len(ended)} trials to run" in done.err, done.err
    assert list(released.glob("searches/*/search.json")) == [summary]
    trials = read(summary)["trials"]
    assert len(trials) == len(mlflow_runs(released, "trial")) == 5
    for before, after in zip(ended, trials, strict=False):
        assert before.items() <= after.items()
    assert trials[len(ended)]["values"] == interrupted["values"]
    first_epoch = read(checkpoint.with_name("result.json"))["history"][0]
    assert first_epoch["timestamp"] < resumed  # the release trained it


def test_it_can_be_imported(released, cli, tmp_path, empty_store):
    target = tmp_path / "target"
    target.mkdir()
    (target / "mlflow.db").write_bytes(empty_store.read_bytes())
    assert "7 cells imported" in cli("import", released, "--results", target).err
    assert "0 cells to train" in cli(*GRID.split(), "--results", target).err
