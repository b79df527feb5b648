"""Each fault is caused for real."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

from study.execution.queue import CellQueue
from tests.chaos import run_with_kills
from tests.support import PARTS, mlflow_client, mlflow_runs, snapshot, start, wait_until
from trainables.cell import Cell
from trainables.method import Method
from trainables.needs import Needs
from trainables.worker.job import Job

pytestmark = pytest.mark.slow

PAIR = ("grid", "--encoders", "MF", "--losses", "BPR,RCL")


def test_kills_of_a_worker_the_driver_and_everything_change_nothing(results, tiny, cli, tmp_path):
    words = [*PAIR, "--datasets", tiny, "--seeds", 2]
    words += ["--set", "train.epochs=60", "--set", "train.patience=60"]
    kills = run_with_kills(words, results, ["everything", "driver", "worker"], seed=0)
    assert kills == 3
    cli(*words, "--inline", "--results", tmp_path / "calm")
    for name in ("runs.csv", "table.md"):
        assert (results / "grid" / name).read_text() == (tmp_path / "calm/grid" / name).read_text()
    assert [run.info.status for run in mlflow_runs(results)] == ["FINISHED"] * 4


def test_cells_that_run_out_of_memory_leave_gaps_and_the_others_finish(results, tiny):
    losses = f"{PARTS}:Killed,{PARTS}:TooLarge,BPR"
    words = ["--datasets", tiny, "--seeds", 1, "--set", "train.epochs=2", "--results", results]
    process = start("grid", "--encoders", "MF", "--losses", losses, *words)
    out, err = process.communicate()
    assert process.returncode == 1 and "Traceback" not in err, err
    assert re.findall(r"^\[(\d)/3", err, re.MULTILINE) == ["1", "2", "3"]
    assert "SIGKILL" in out and "allocate" in out
    table = pd.read_csv(results / "grid/table.csv").drop_duplicates("method")
    assert table.seeds_failed.tolist() == [1, 1, 0] and table.seeds_done.tolist() == [0, 0, 1]


def test_training_goes_on_while_the_mlflow_server_is_away(mlflow_server, quick, results, signals):
    words = ["grid", "--encoders", "MF", "--losses", f"{PARTS}:Held", "--set", "train.epochs=5"]
    words += ["--set", "train.batch_size=2048"]  # one step an epoch, so it holds after a checkpoint
    words += ["--set", f"loss.signals={signals}", "--tracking-uri", mlflow_server.url]

    def our_runs():
        runs = mlflow_runs(results, uri=mlflow_server.url)
        return [run for run in runs if run.data.params.get("loss.signals") == str(signals)]

    def take_the_server_away():
        try:
            wait_until(our_runs)
            mlflow_server.stop()
        finally:
            (signals / "hold").unlink()

    with ThreadPoolExecutor() as pool:
        fault = pool.submit(take_the_server_away)
        done = quick(*words, status=1)
        fault.result()
    assert "no finished cell is lost" in done.err
    assert len(list(results.glob("cells/*/result.json"))) == 2

    mlflow_server.start()
    assert "0 cells to train" in quick(*words).err
    client = mlflow_client(results, mlflow_server.url)
    assert [run.info.status for run in our_runs()] == ["FINISHED"] * 2
    for run in our_runs():
        curve = client.get_metric_history(run.info.run_id, "curve/loss")
        assert [point.step for point in curve] == [1, 2, 3, 4, 5]


def test_a_password_in_the_tracking_uri_is_never_shown_or_stored(mlflow_server, quick, results):
    away = quick(*PAIR, "--tracking-uri", "http://me:secret@127.0.0.1:1", status=2)
    uri = mlflow_server.url.replace("://", "://me:secret@")
    done = quick(*PAIR, "--seeds", 1, "--tracking-uri", uri)
    stored = snapshot(results) | snapshot(mlflow_server.folder)
    assert "cannot open MLflow" in away.err and "secret" not in away.err + done.err + done.out
    assert not any(b"secret@" in content for content in stored.values())


def test_a_full_disk_loses_nothing(quick, results, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=20m", "none", disk]):
        pytest.skip("needs the right to mount a small disk")
    try:
        shutil.copy(results / "mlflow.db", disk)
        quick(*PAIR, "--only", "MF-BPR", "--results", disk)
        finished = snapshot(disk / "cells")
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 60_000))
        done = quick(*PAIR, "--results", disk, status=1)
        assert "No space left on device" in done.err and "Traceback" not in done.err
        assert finished.items() <= snapshot(disk / "cells").items()
        (disk / "ballast").unlink()
        assert quick(*PAIR, "--results", disk).out == quick(*PAIR).out
    finally:
        subprocess.check_call(["umount", "--lazy", disk])


def test_a_second_driver_on_a_folder_is_refused(quick, results, signals, tiny):
    words = ["grid", "--encoders", "MF", "--losses", f"{PARTS}:Held", "--seeds", 1, "--inline"]
    words += ["--set", "train.batch_size=2048"]  # one step an epoch, so it holds after a checkpoint
    words += ["--datasets", tiny, "--results", results, "--set", "train.epochs=4"]
    first = start(*words, "--set", f"loss.signals={signals}")
    wait_until(lambda: list(signals.glob("local.*")), first)
    assert "another command is using" in quick(*PAIR, status=2).err
    (signals / "hold").unlink()
    assert "MF-Held" in first.communicate()[0] and first.returncode == 0


def test_a_worker_whose_code_gives_another_key_trains_nothing(split, tmp_path, monkeypatch):
    job = Job(Cell.of(Method("MF", "BPR"), split), tmp_path, "title", Needs())
    monkeypatch.setattr("trainables.losses.bpr.BPR.revision", 99)
    failure = job.run(split, torch.device("cpu"), lambda progress: None)
    assert "another key" in failure.message and not list(tmp_path.rglob("result.json"))
    assert job.folder.cell_progress().label == "MF-BPR"  # so that the table can say why


def test_long_cells_go_first(split, tmp_path):
    methods = [Method("Popularity"), Method("MF", "BPR"), Method("LightGCN", "BPR")]
    cells = [(Cell.of(method, split), lambda: split) for method in methods]
    queue = CellQueue(cells, tmp_path, print)
    assert [job.work.method for job in iter(queue.take, None)] == methods[::-1]


def test_two_folders_on_one_server_leave_each_other_alone(mlflow_server, quick, cli, results):
    other, server = results.with_name("other"), ["--tracking-uri", mlflow_server.url]
    ours = quick(*PAIR, "--seeds", 1, *server).out
    before = {run.info.run_id for run in mlflow_runs(results, uri=mlflow_server.url)}
    quick(*PAIR, "--seeds", 1, "--add", "Popularity", "--results", other, *server)
    assert before == {run.info.run_id for run in mlflow_runs(results, uri=mlflow_server.url)}
    theirs = {run.info.run_id for run in mlflow_runs(other, uri=mlflow_server.url)}
    assert len(theirs) == len(before) + 1 and not theirs & before
    shutil.rmtree(results / "grid")
    assert cli("report", "--results", results, *server).out == ours
