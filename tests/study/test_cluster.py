"""One real cluster for the whole file. Each test leaves it as it found it."""

import shutil

import pytest

from tests.servers import CAN_MOUNT, Cluster
from tests.support import PARTS, ROOT, mlflow_runs, snapshot, start, wait_until
from trainables.host.provenance import git_commit

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


def finish(process):
    out, err = process.communicate()
    return process.returncode, out + err


@pytest.mark.skipif(not CAN_MOUNT, reason="needs a mount namespace")
def test_a_node_that_cannot_see_the_folder_is_refused_or_if_it_joins_late_gets_no_work(
    cluster, results, tiny, signals, tmp_path
):
    clone = tmp_path / "clone"
    for package in ("study", "search_spaces", "trainables"):
        shutil.copytree(ROOT / package, clone / package)
    words = ["grid", "--encoders", "MF", "--losses", f"{PARTS}:Held", "--datasets", tiny]
    words += ["--set", "train.epochs=4", "--set", f"loss.signals={signals}", "--seeds", 2]
    words += ["--address", cluster.address, "--results", results]
    early = start(*words, env=cluster.env | {"PYTHONPATH": str(clone)}, cwd=clone)
    wait_until(lambda: list(signals.glob("one.*")), early)
    # A worker that imported the driver's files as they are now would not even start.
    for file in ("trainables/tune.py", "study/execution/capacity.py"):
        (clone / file).write_text("raise SystemError")

    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', results]
    with cluster.extra_node("blind", hide):
        assert any(f"cannot write to {results}; it gets no work" in line for line in early.stderr)
        (signals / "hold").unlink()
        status, log = finish(early)
        assert status == 0 and len(list(results.glob("cells/*/result.json"))) == 2, log

        status, log = finish(start(*words, "--seeds", 3, env=cluster.env))
    assert status == 2 and "must be a shared mount" in log, log
    assert len(list(results.glob("cells/*/"))) == 2


def test_a_request_that_no_node_can_meet_ends_a_job_with_status_2(
    cluster, results, cli, monkeypatch
):
    words = ["submit", "--address", cluster.url, "--", "ablation", "--results", results]
    status, log = finish(start(*words, "--cpus-per-trial", 2, env=cluster.env))
    assert status == 2 and "no node can run a trial of 2 CPU; the most on one is 1 CPU" in log, log


def test_a_time_limit_ends_a_worker_that_hangs(cluster, results, tiny):
    words = ["grid", "--encoders", "MF", "--losses", f"{ROOT}/tests/faulty.py:Hangs", "--seeds", 1]
    words += ["--datasets", tiny, "--results", results, "--address", cluster.address]
    status, log = finish(start(*words, "--time-limit", 0.05, env=cluster.env))
    assert status == 1 and "TimeLimit: it ran for longer than its time limit" in log, log
    assert "its worker died" not in log  # it would only hang again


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


def test_a_job_with_a_plugin_uses_a_node_that_joins_late_and_survives_its_death(
    cluster, mlflow_server, tiny, tmp_path, signals, quick, results, monkeypatch
):
    here = tmp_path / "venv"  # a name that Ray leaves out of an upload by default
    here.mkdir()
    monkeypatch.chdir(here)
    shutil.copy(PARTS, "mine.py")
    words = ["grid", "--encoders", "pLightGCN", "--losses", "mine.py:Held", "--datasets", tiny]
    words += ["--seeds", 4, "--set", "train.epochs=6", "--set", f"loss.signals={signals}"]
    words += ["--set", "train.batch_size=2048"]  # one step an epoch, so it holds after a checkpoint
    shared = tmp_path / "shared"
    there = ["--results", shared, "--tracking-uri", mlflow_server.url]
    job = start("submit", "--address", cluster.url, "--", *words, *there, env=cluster.env)

    wait_until(lambda: list(signals.glob("one.*")), job)
    (here / "mine.py").rename("gone.py")  # the job has its own copy
    with cluster.extra_node("two"):
        wait_until(lambda: list(signals.glob("two.*")), job)
    (signals / "hold").unlink()
    status, log = finish(job)
    assert status == 0 and "going on from its checkpoint" in log and "failed" not in log, log

    (here / "gone.py").rename("mine.py")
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
