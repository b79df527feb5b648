"""One real cluster for the whole file. The last test kills one of its nodes."""

import shutil
import subprocess

import pytest

from tests.servers import Cluster, kill_tree
from tests.support import PARTS, mlflow_runs, snapshot, start, wait_until
from trainables.host.runtime import git_commit

CAN_MOUNT = bool(shutil.which("unshare")) and not subprocess.call(["unshare", "-m", "true"])


@pytest.fixture(scope="module")
def unshared(tmp_path_factory):
    """A folder that the second worker sees as an empty disk of its own."""
    return tmp_path_factory.mktemp("unshared")


@pytest.fixture(scope="module")
def cluster(unshared):
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', unshared]
    with Cluster(hide if CAN_MOUNT else ()) as running:
        yield running


def finish(process):
    out, err = process.communicate()
    return process.returncode, out + err


@pytest.mark.skipif(not CAN_MOUNT, reason="needs a mount namespace")
def test_a_folder_that_one_node_cannot_see_is_refused(cluster, unshared, empty_store):
    shutil.copy(empty_store, unshared)
    words = ["ablation", "--address", cluster.address, "--results", unshared]
    status, log = finish(start(*words, env=cluster.env))
    assert status == 2 and "must be a shared mount" in log, log
    assert not (unshared / "cells").exists() and not (unshared / "ablation").exists()


def test_a_request_that_no_node_can_meet_ends_a_job_with_status_2(
    cluster, results, cli, monkeypatch
):
    words = ["submit", "--address", cluster.url, "--", "ablation", "--results", results]
    status, log = finish(start(*words, "--cpus-per-trial", 2, env=cluster.env))
    assert status == 2 and "no node can run a trial of 2 CPU; the most on one is 1 CPU" in log, log


def test_the_jobs_api_wants_its_token(cluster, results):
    words = ["submit", "--address", cluster.url, "--", "ablation", "--results", results]
    status, log = finish(start(*words, env=cluster.env | {"RAY_AUTH_TOKEN": "not-the-token"}))
    assert status == 2 and "cannot submit" in log and "not-the-token" not in log, log


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ablation", "'results' is relative"),
        ("ablation --results /r --datasets ./data", "'./data' is relative"),
        ("ablation --results /r --tracking-uri sqlite:///a.db", "'a.db' is relative"),
        (
            "ablation --results /r --tracking-uri http://me:secret@127.0.0.1:1",
            "would log a password",
        ),
        ("missing.toml --results /r", "cannot read"),
        ("ablation --results /r --sedes 1", "--sedes"),
        ("ui", "cannot run as a job"),
    ],
)
def test_a_job_that_could_not_work_is_not_submitted(cli, words, cause):
    done = cli("submit", "--address", "http://127.0.0.1:1", "--", *words.split())
    assert done.status == 2 and cause in done.err and "secret" not in done.err


def test_a_job_with_a_plugin_survives_a_dead_node(
    cluster, mlflow_server, tiny, tmp_path, signals, quick, results, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PARTS, "mine.py")
    words = ["grid", "--encoders", "pLightGCN", "--losses", "mine.py:Held", "--datasets", tiny]
    words += ["--seeds", 4, "--set", "train.epochs=6", "--set", f"loss.signals={signals}"]
    words += ["--set", "train.batch_size=2048"]  # one step an epoch, so it holds after a checkpoint
    shared = tmp_path / "shared"
    there = ["--results", shared, "--tracking-uri", mlflow_server.url]
    job = start("submit", "--address", cluster.url, "--", *words, *there, env=cluster.env)

    wait_until(lambda: all(list(signals.glob(f"{node}.*")) for node in ("one", "two")), job)
    (tmp_path / "mine.py").rename("gone.py")  # the job has its own copy
    kill_tree(cluster.nodes["two"])
    (signals / "hold").unlink()
    status, log = finish(job)
    assert status == 0 and "going on from its checkpoint" in log and "failed" not in log, log

    (tmp_path / "gone.py").rename("mine.py")
    quick(*words)
    for name in ("runs.csv", "table.md"):
        assert (shared / "grid" / name).read_text() == (results / "grid" / name).read_text()
    keys = {folder.name for folder in (shared / "cells").iterdir()}
    runs = [r for r in mlflow_runs(shared, uri=mlflow_server.url) if r.data.tags["cell"] in keys]
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    assert runs[0].data.tags.get("mlflow.source.git.commit") == git_commit()
    assert not (shared / "mlflow.db").exists()
    stored = snapshot(shared) | snapshot(mlflow_server.folder)
    assert not any(
        cluster.token.encode() in content for content in [log.encode(), *stored.values()]
    )
