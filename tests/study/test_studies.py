"""Commands from start to finish, trained in this process."""

import json
import shutil
import statistics

import numpy as np
import pandas as pd
import pytest

from study.results.folder import Results
from tests.support import PARTS, mlflow_client, mlflow_runs, pairs_of, snapshot, write_lists

pytestmark = pytest.mark.slow

PAIR = ("grid", "--encoders", "MF", "--losses", "BPR,RCL")


def test_all_25_pairs_learn_planted_groups_that_popularity_misses(quick, results, tmp_path):
    """Each user has 26 of their group's 30 items, 4 of them for the test. Chance is 20 / 98."""
    rng = np.random.default_rng(0)
    liked = [30 * (user % 4) + rng.permutation(30)[:26] for user in range(40)]
    parts = [pairs_of([items[part] for items in liked], 120) for part in (slice(22), slice(22, 26))]
    words = ["--encoders", "Popularity,MF,NGCF,LR-GCCF,LightGCN,pLightGCN"]
    words += ["--losses", "bpr,cl,wcl,pcl,rcl", "--seeds", 1, "--recipe", "paper"]
    for setting in ("train.epochs=5", "train.lr=0.02", "train.batch_size=256", "encoder.dim=16"):
        words += ["--set", setting]
    quick("grid", *words, "--datasets", write_lists(tmp_path / "groups", *parts))
    cells = [folder.cell_result() for folder in Results.at(results).cell_folders()]
    recalls = {cell.method: cell.test["recall_at_20"] for cell in cells}
    assert recalls.pop("Popularity") < 0.3
    assert len(recalls) == 25 and min(recalls.values()) > 0.8, recalls
    # Propagation finds some of the groups with no training, so the loss must fall too.
    assert all(cell.history[-1].loss < cell.history[0].loss for cell in cells if cell.history)


def test_a_table_is_the_mean_and_spread_of_its_cells_in_every_format(quick, results):
    done = quick(*PAIR)
    cells = [json.loads(file.read_text()) for file in results.glob("cells/*/result.json")]
    values = [cell["test"]["recall_at_20"] for cell in cells if cell["method"] == "MF-RCL"]
    mean, std = statistics.mean(values), statistics.stdev(values)
    assert f"{mean:.4f} ± {std:.4f}" in done.out
    text = (results / "grid/table.md").read_text().replace("**", "")
    assert f"| MF-RCL † | {mean:.4f} ± {std:.4f} |" in text
    assert rf"{mean:.4f} $\pm$ {std:.4f}" in (results / "grid/table.tex").read_text()
    table = pd.read_csv(results / "grid/table.csv").set_index(["method", "metric"])
    assert table.loc["MF-RCL", "recall_at_20"]["mean"] == pytest.approx(mean)
    assert "train.epochs=2" in done.out and "epoch cap" in done.out


def test_mlflow_has_a_run_a_cell_with_settings_curves_and_metrics(quick, results):
    quick(*PAIR)
    runs = {run.info.run_name: run for run in mlflow_runs(results)}
    assert sorted(runs) == ["MF-BPR seed 0", "MF-BPR seed 1", "MF-RCL seed 0", "MF-RCL seed 1"]
    run, client = runs["MF-RCL seed 1"], mlflow_client(results)
    cell = json.loads((results / "cells" / run.data.tags["cell"] / "result.json").read_text())
    assert (run.info.status, run.data.params["loss.tau"]) == ("FINISHED", "1.0")
    assert run.data.metrics["recall_at_20"] == cell["test"]["recall_at_20"]
    curve = client.get_metric_history(run.info.run_id, "curve/loss")
    assert [point.value for point in curve] == [epoch["loss"] for epoch in cell["history"]]
    (summary,) = mlflow_runs(results, "study")
    stored = {found.path for found in client.list_artifacts(summary.info.run_id)}
    assert stored >= {"plans", "runs.csv", "table.csv", "table.md", "table.tex"}


def test_only_leaves_gaps_and_a_second_run_trains_just_what_is_missing(quick, results):
    quick(*PAIR, "--only", "mf+bpr", "--seeds", 1)
    quick(*PAIR, "--only", "mf-rcl")
    text = (results / "grid/table.md").read_text()
    assert "| MF-BPR † | — |  | — |  | 1 of 2 |" in text
    assert (
        pd.read_csv(results / "grid/table.csv")["mean"].isna().tolist() == [True] * 2 + [False] * 2
    )

    assert "1 cells to train, 3 done" in quick(*PAIR).err
    cells, runs = snapshot(results / "cells"), {run.info.run_id for run in mlflow_runs(results)}
    assert "0 cells to train" in quick(*PAIR).err
    assert snapshot(results / "cells") == cells
    assert {run.info.run_id for run in mlflow_runs(results)} == runs and len(runs) == 4


def test_only_picks_swept_rows_by_their_titles(quick):
    swept = ["--sweep", "loss.tau=0.5,1", "--sweep", "loss.gamma=1,2", "--seeds", 1, "--dry-run"]
    done = quick(*PAIR, *swept, "--only", "MF-RCL (tau=0.5, gamma=2),MF-BPR")
    assert "2 to do" in done.err and "MF-RCL (tau=0.5, gamma=2)" in done.out
    assert "4 to do" in quick(*PAIR, *swept, "--only", "MF-RCL").err


def test_a_failing_cell_is_a_gap_and_the_others_finish(quick, results):
    done = quick("grid", "--encoders", "MF", "--losses", f"{PARTS}:Raises,BPR", status=1)
    assert "parts.py, line" in done.err and "a fault in the user's loss" in done.out
    assert (
        "| MF-Raises | — |  | — |  | 0 of 2, 2 failed |" in (results / "grid/table.md").read_text()
    )
    statuses = sorted(run.info.status for run in mlflow_runs(results))
    assert statuses == ["FAILED", "FAILED", "FINISHED", "FINISHED"]


def test_datasets_run_one_at_a_time_fill_one_table_that_marks_the_synthetic_one(quick, results):
    quick(*PAIR, "--seeds", 1)
    done = quick(*PAIR, "--seeds", 1, "--datasets", "demo")
    assert set(pd.read_csv(results / "grid/runs.csv").dataset) == {"demo", "tiny"}
    assert "demo (synthetic)" in done.out
    assert all("synthetic" in file.read_text() for file in (results / "grid").glob("*.*"))


@pytest.mark.parametrize(
    ("flags", "folder", "mark"),
    [
        (["--protocol", "paper"], "grid-paper", "test"),
        (["--validation-only"], "grid-validation", "validation"),
    ],
)
def test_other_protocols_have_their_own_marked_folder(quick, results, flags, folder, mark):
    quick(*PAIR, "--seeds", 1, *flags)
    assert not (results / "grid").exists()
    runs = pd.read_csv(results / folder / "runs.csv")
    assert runs.note.str.contains(mark).all()
    assert runs.value.isna().all() == (mark == "validation")
    assert f"on {mark} data" in (results / folder / "table.md").read_text()


def test_report_redraws_from_mlflow_alone(quick, cli, results):
    quick(*PAIR)
    before = {file: file.read_bytes() for file in (results / "grid").glob("*.*")}
    for name in ("cells", "selections", "grid"):
        shutil.rmtree(results / name)
    assert cli("report", "--results", results).status == 0
    assert snapshot(results / "grid") == before


def test_a_cell_whose_folder_is_deleted_is_trained_anew_with_one_run(quick, results):
    quick(*PAIR, "--seeds", 1)
    before = {run.info.run_id for run in mlflow_runs(results)}
    shutil.rmtree(next(results.glob("cells/*")))
    quick(*PAIR, "--seeds", 1)
    after = {run.info.run_id for run in mlflow_runs(results)}
    assert (len(after), len(after & before)) == (2, 1)


def test_what_was_deleted_in_the_ui_comes_back(quick, cli, results):
    table = quick(*PAIR, "--seeds", 1).out
    client = mlflow_client(results)
    client.delete_experiment(client.get_experiment_by_name("tiny").experiment_id)
    done = cli("report", "--results", results)
    assert (done.status, done.out) == (0, table) and "MF-RCL" in table
    assert len(mlflow_runs(results)) == 2


def test_dry_run_lists_cells_and_writes_nothing(quick, results):
    quick(*PAIR, "--only", "MF-BPR")
    before = snapshot(results)
    done = quick(*PAIR, "--dry-run")
    assert (done.out.count("to do"), done.out.count("done")) == (2, 2)
    assert snapshot(results) == before


def test_a_deleted_plan_leaves_the_table(quick, cli, results):
    quick(*PAIR, "--seeds", 1)
    quick(*PAIR, "--seeds", 1, "--datasets", "demo")
    (results / "grid/plans/tiny.json").unlink()
    out = cli("report", "--results", results).out
    assert "demo" in out and "tiny" not in out


def test_other_metrics_retrain_nothing_and_come_from_mlflows_ranks(quick, cli, results, tmp_path):
    quick("grid", "--encoders", "MF", "--losses", "BPR")
    (tmp_path / "own.toml").write_text('methods = ["MF-BPR"]\nmetrics = ["hit_at_200", "map_at_3"]')
    done = quick(tmp_path / "own.toml")
    assert "0 cells to train" in done.err and "MAP@3" in done.out
    runs = pd.read_csv(results / "own/runs.csv").query("metric == 'hit_at_200'")
    assert runs.value.tolist() == runs.validation.tolist() == [1, 1]  # there are only 80 items
    shutil.rmtree(results / "cells")
    assert done.out in cli("report", "--results", results).out
