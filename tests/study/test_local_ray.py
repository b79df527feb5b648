"""The real command under a real Ray."""

import ipaddress
import json
import os
import re
import shutil
import signal
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.servers import kill_tree
from tests.support import PARTS, mlflow_runs, start, wait_until

pytestmark = pytest.mark.slow


def addresses(process):
    """Both ends of every network socket that the process or its descendants hold."""
    found = set()
    for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
        with suppress(psutil.Error):
            for socket in member.net_connections("inet"):
                found |= {end.ip for end in (socket.laddr, socket.raddr) if end}
    return found


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def curves(results):
    cells = [json.loads(file.read_text()) for file in results.glob("cells/*/result.json")]
    return {cell["key"]: [epoch["loss"] for epoch in cell["history"]] for cell in cells}


def test_ctrl_c_then_the_same_command_finishes_with_the_numbers_of_a_run_without_ray(
    results, tiny, cli, monkeypatch, signals
):
    folder, home = results.parent, results.parent / "home"
    home.mkdir()
    shutil.copytree(tiny, folder / "data")
    shutil.copy(PARTS, folder / "mine.py")
    words = ["grid", "--encoders", "pLightGCN", "--losses", "RCL,mine.py:Held", "--seeds", 1]
    words += ["--set", "train.batch_size=2048"]  # one step an epoch, so it holds after a checkpoint
    words += ["--datasets", "./data", "--set", "train.epochs=8", "--set", f"loss.signals={signals}"]

    first = start(*words, cwd=folder, env={"HOME": str(home)})

    def held_runs():
        runs = mlflow_runs(results)
        return [run for run in runs if "Held" in run.info.run_name and run.data.metrics]

    live = wait_until(held_runs, first)
    seen = addresses(first)
    os.killpg(first.pid, signal.SIGINT)
    _, err = first.communicate(timeout=180)
    (signals / "hold").unlink()
    assert live[0].info.status == "RUNNING" and "curve/loss" in live[0].data.metrics
    assert seen and all(map(is_loopback, seen)), seen
    assert first.returncode == 130 and "interrupted" in err and "Traceback" not in err
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(results)}
    assert not (home / ".ray").exists() and not (home / "ray_bootstrap_config.yaml").exists()

    resumable = {
        file.parent.name: json.loads(file.read_text())["history"]
        for file in results.glob("cells/*/progress.json")
    }
    second = start(*words, cwd=folder)
    out, err = second.communicate()
    assert second.returncode == 0, err
    assert re.fullmatch(
        r". cells to train.*\n(\[./.\] .*: done( \(about .* left\))?\n)+"
        r"\nWritten to .*\nEvery study .*\n",
        err,
    ), err
    assert any(resumable.values())
    for key, history in resumable.items():
        final = json.loads((results / "cells" / key / "result.json").read_text())["history"]
        assert final[: len(history)] == history  # timestamps too, so these were not redone
    assert [run.info.status for run in mlflow_runs(results)] == ["FINISHED"] * 2

    monkeypatch.chdir(folder)
    assert cli(*words, "--inline", "--results", "inline").out == out
    assert curves(folder / "inline") == curves(results)


def test_a_search_killed_after_3_of_8_trials_ends_with_8(results, tiny, tmp_path):
    (tmp_path / "space.toml").write_text(
        "[ranges]\ntrain.lr = { choices = [1e38, 1e-5, 1e-4, 2e-4, 1e-3, 3e-3, 0.01, 0.03] }"
    )
    words = ["search", "--encoders", "MF", "--losses", "BPR", "--space", tmp_path / "space.toml"]
    words += ["--trials", 8, "--seeds", 1, "--datasets", tiny, "--results", results]
    words += ["--set", "train.batch_size=16", "--set", "train.epochs=10"]
    first = start(*words)
    assert any(line.startswith("[3/8]") for line in first.stderr)
    kill_tree(first)

    second = start(*words)
    _, err = second.communicate()
    assert second.returncode == 0, err
    left = int(re.search(r"(\d) trials to run", err)[1])
    assert 0 < left <= 5 and err.count("] tiny MF-BPR split 0 trial") == left
    trials = pd.read_csv(results / "search/trials.csv")
    assert trials.trial.tolist() == list(range(8)) and trials["train.lr"].is_unique
    assert set(trials.state) == {"complete", "pruned", "failed"}
    assert len(mlflow_runs(results, "trial")) == 8
