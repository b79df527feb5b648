"""What a visitor finds in MLflow: names, tags, a search's winner, and runs that are training."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import PARTS, ROOT, mlflow_client, mlflow_runs, start, wait_until

pytestmark = pytest.mark.slow

ONE = ("grid", "--encoders", "MF", "--losses", "BPR", "--seeds", 1)


def test_runs_that_differ_have_different_names_and_say_whose_they_are(quick, results):
    quick(*ONE, "--name", "first")
    quick(*ONE, "--name", "again")
    quick(*ONE, "--name", "other", "--recipe", "paper", "--set", "train.lr=0.25")
    tags = {run.info.run_name: run.data.tags for run in mlflow_runs(results)}
    assert {name: (t["studies"], t["recipe"], t["dataset"]) for name, t in tags.items()} == {
        "MF-BPR seed 0 · again": ("again, first", "fast", "tiny"),
        "MF-BPR seed 0 · other": ("other", "paper", "tiny"),
    }
    quick(*ONE, "--name", "other", "--recipe", "paper", "--set", "train.lr=0.5")
    assert len({run.info.run_name for run in mlflow_runs(results)}) == 3
    experiment = mlflow_runs(results)[0].info.experiment_id
    assert len(mlflow_client(results).search_runs([experiment], "tags.`study.other` = 'true'")) == 2


def test_a_search_holds_its_winner_and_gets_the_new_one_when_it_grows(quick, results, tmp_path):
    (tmp_path / "space.toml").write_text(
        "[ranges]\ntrain.lr = { low = 1e-4, high = 0.3, log = true }"
    )
    words = ["search", *ONE[1:], "--space", tmp_path / "space.toml", "--set", "train.epochs=10"]
    words += ["--set", "train.batch_size=32", "--set", "encoder.init_std=1"]
    winners = []
    for count in (1, 8):
        quick(*words, "--trials", count)
        trials = json.loads(next(results.glob("searches/*/search.json")).read_text())["trials"]
        best = max((t for t in trials if t["state"] == "complete"), key=lambda t: t["value"])
        (search,) = mlflow_runs(results, "search")
        assert search.data.params["train.lr"] == str(best["values"]["train.lr"])
        assert search.data.metrics["validation_recall_at_20"] == best["value"]
        winners.append(search.data.tags["winner"])
    assert winners[0] != winners[1] == f"trial {best['number']}"

    client, run = mlflow_client(results), search.info.run_id
    curve = client.get_metric_history(run, "by_trial/best_validation_recall_at_20")
    curve = [point.value for point in sorted(curve, key=lambda point: point.step)]
    assert len(curve) == 8 and curve == sorted(curve) and curve[-1] == best["value"]
    files = {file.path for file in client.list_artifacts(run)}
    assert files >= {"history.png", "importance.png", "slices-tiny-MF-BPR.png"}

    runs = sorted(mlflow_runs(results, "trial"), key=lambda run: run.info.run_name)
    assert [run.info.run_name for run in runs] == [f"0{n} MF-BPR split 0" for n in range(8)]
    scores = [run.data.metrics["validation_recall_at_20"] for run in runs]
    assert scores == [trial["value"] for trial in trials]
    assert "pruned" in {run.data.tags["state"] for run in runs}
    assert [n for n, run in enumerate(runs) if "winner" in run.data.tags] == [best["number"]]
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {run}


def test_a_server_shows_cells_that_train_fail_and_are_interrupted(
    results, tiny, signals, mlflow_server
):
    losses = f"{PARTS}:Raises,{PARTS}:Held"
    words = ["grid", "--encoders", "MF", "--losses", losses, "--seeds", 1, "--inline"]
    words += ["--set", "train.batch_size=2048", "--set", f"loss.signals={signals}"]
    words += ["--datasets", tiny, "--results", results, "--tracking-uri", mlflow_server.url]
    study = start(*words)

    def labelled_runs():
        runs = mlflow_runs(results, uri=mlflow_server.url)
        return {run.data.params["method"]: run for run in runs if "studies" in run.data.tags}

    def curve_is_live():
        held = labelled_runs().get("MF-Held")
        return held and "curve/loss" in held.data.metrics and held

    wait_until(lambda: list(signals.glob("local.*")), study)
    assert wait_until(curve_is_live, study).info.status == "RUNNING"
    study.send_signal(signal.SIGINT)
    assert "Traceback" not in study.communicate()[1] and study.returncode == 130
    runs = labelled_runs()
    assert (runs["MF-Held"].info.status, runs["MF-Raises"].info.status) == ("KILLED", "FAILED")
    assert "a fault in the user's loss" in runs["MF-Raises"].data.tags["error"]
    assert "interrupted" in runs["MF-Held"].data.tags["error"]


IMPORTED = """
import sys
from study.run import main
status = main()
print(status, *{"torch", "ray", "mlflow", "matplotlib", "optuna"} & sys.modules.keys())
"""


def test_a_command_imports_only_what_it_needs(quick, results, tiny):
    def status_and_imports(*words):
        command = [sys.executable, "-c", IMPORTED, *map(str, words)]
        return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[-1]

    assert status_and_imports("ablatoin") == "2"
    quick(*ONE)
    same = ["--datasets", tiny, "--results", results, "--set", "train.epochs=2"]
    assert status_and_imports(*ONE, *same) == "0 torch"


def test_what_a_user_writes_in_mlflow_outlasts_later_commands(quick, results):
    words = ["search", "--encoders", "EASE", "--seeds", 1, "--add", "MF+BPR", "--only", "EASE"]

    def run(count):
        quick(*words, "--trials", count)

    run(3)
    own = {"mlflow.note.content": "mine", "study.chapter": "3", "dataset": "v2"}
    client, kinds = mlflow_client(results), ["search", "cell", "trial", "page", "study"]
    for kind in kinds:
        for key, value in (own | {"mlflow.runName": f"my {kind} · keep"}).items():
            client.set_tag(mlflow_runs(results, kind)[-1].info.run_id, key, value)
    (before,) = mlflow_runs(results, "search")
    client.set_tag(before.info.run_id, "logged_winner", "another")  # as after a better trial
    run(4)
    assert mlflow_runs(results, "search")[0].info.run_id != before.info.run_id
    for kind in kinds:
        runs = mlflow_runs(results, kind)
        (found,) = (each for each in runs if each.info.run_name == f"my {kind} · keep")
        assert found.data.tags.items() >= own.items()

    shutil.rmtree(results / "searches")
    run(1)
    assert len(mlflow_runs(results, "trial")) == 1
