"""MLflow's copy of a results folder: shared stores, deletions in its UI, and its private parts."""

import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sqlalchemy
from alembic import command
from mlflow import MlflowClient
from mlflow.store.db import utils

from study.results.folder import Results
from study.tracking import schema
from study.tracking.store import Store
from tests.support import mlflow_client, mlflow_runs
from trainables.errors import InputError

pytestmark = pytest.mark.slow

ONE = ("grid", "--encoders", "MF", "--losses", "BPR", "--seeds", 1)


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


@pytest.fixture
def shared(tmp_path, empty_store):
    (tmp_path / "shared").mkdir()
    return f"sqlite:///{shutil.copy(empty_store, tmp_path / 'shared')}"


def every_run(uri):
    client = MlflowClient(uri)
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    return {
        run.info.run_id: [each.path for each in client.list_artifacts(run.info.run_id, "plans")]
        for run in runs
    }


def test_a_copy_and_its_original_leave_each_others_runs_alone(quick, cli, results, shared):
    quick(*ONE, "--tracking-uri", shared)
    original = every_run(shared)
    copy = shutil.copytree(results, results.with_name("copy"))
    quick(*ONE, "--tracking-uri", shared, "--results", copy, "--datasets", "demo")
    both = every_run(shared)
    moved = results.rename(results.with_name("moved"))
    assert cli("report", "--results", moved, "--tracking-uri", shared).status == 0
    assert every_run(shared) == both and original.items() < both.items()


def test_a_strangers_deleted_experiment_stays_deleted(quick, shared, tmp_path):
    client = MlflowClient(shared)
    theirs = client.create_experiment("tiny", (tmp_path / "theirs").as_uri())
    client.delete_experiment(theirs)
    quick(*ONE, "--tracking-uri", shared)
    assert client.get_experiment(theirs).lifecycle_stage == "deleted"


def test_restoring_an_experiment_brings_no_replaced_run_back(quick, cli, results):
    quick(*ONE)
    shutil.rmtree(results / "cells")
    quick(*ONE)
    (run,) = mlflow_runs(results)
    client = mlflow_client(results)
    client.delete_experiment(run.info.experiment_id)
    assert cli("report", "--results", results).status == 0
    assert [each.info.run_id for each in mlflow_runs(results)] == [run.info.run_id]


def test_trials_follow_a_search_whose_run_was_deleted(quick, cli, results):
    quick("search", *ONE[1:], "--trials", 2)
    client = mlflow_client(results)
    for kind in ("search", "trial"):
        client.delete_run(mlflow_runs(results, kind)[0].info.run_id)
    assert cli("report", "--results", results).status == 0
    (search,) = mlflow_runs(results, "search")
    parents = [run.data.tags["mlflow.parentRunId"] for run in mlflow_runs(results, "trial")]
    assert parents == [search.info.run_id] * 2


def test_what_has_not_changed_is_neither_downloaded_nor_sent_again(quick, results, monkeypatch):
    quick("search", *ONE[1:], "--trials", 1)
    quick(*ONE)
    sent, read, write = [], Store.read_bytes, Store.write
    monkeypatch.setattr(Store, "read_bytes", lambda *a: sent.append(a[2]) or read(*a))
    monkeypatch.setattr(Store, "write", lambda *a: sent.append(a[2]) or write(*a))
    quick(*ONE)
    assert sent == []


def test_a_study_is_redrawn_when_another_trains_its_cells(quick, results):
    quick(*ONE, "--add", "EASE", "--only", "EASE", "--name", "both")
    assert "0 of 1" in (results / "both/table.md").read_text()
    quick(*ONE)
    assert "0 of 1" not in (results / "both/table.md").read_text()


def test_every_experiment_is_found_and_a_long_name_is_cut(results, mlflow_server, monkeypatch):
    monkeypatch.setattr("study.tracking.server._PAGE_SIZE", 2)
    with Results.at(results).locked():
        store = Store(Results.at(results), mlflow_server.url)
    for n in range(5):
        store.run("cell", str(n), f"dataset {n}", "x" * 400)
    assert len(Store(Results.at(results), mlflow_server.url).runs["cell"]) == 5
    assert all(len(run.info.run_name) <= 250 for run in mlflow_runs(results, uri=mlflow_server.url))


def test_artifacts_whose_client_is_missing_give_one_error(quick, mlflow_server, monkeypatch):
    def missing(*arguments, **options):
        raise ModuleNotFoundError("No module named 'boto3'")

    monkeypatch.setattr("study.tracking.server.get_artifact_repository", missing)
    err = quick(*ONE, "--tracking-uri", mlflow_server.url, status=1).err
    assert "boto3" in err and "no finished cell is lost" in err


def test_one_busy_answer_from_a_server_is_not_the_end(results):
    statuses = [503, 200]

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            store = Store(Results.at(results), f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert store.experiments == {} and not statuses


def test_a_store_with_an_older_schema_is_upgraded_with_its_runs(quick, cli, results, monkeypatch):
    """It is what a user has after upgrading MLflow. The move also tests our SQL on its tables."""
    table = quick(*ONE).out
    ignored = shutil.ignore_patterns("cells")
    copy = shutil.copytree(results, results.with_name("copy"), ignore=ignored)
    uri = schema.sqlite_uri(copy / "mlflow.db")
    engine, config = sqlalchemy.create_engine(uri), utils._get_alembic_config(uri)
    with engine.begin() as config.attributes["connection"]:
        command.downgrade(config, "-1")
    assert utils._get_schema_version(engine) != utils._get_latest_schema_revision()
    engine.dispose()
    shutil.rmtree(results)
    # MLflow upgrades a store by itself only if a whole table is missing.
    monkeypatch.setattr(utils, "_all_tables_exist", lambda engine: True)
    with closing(sqlite3.connect(copy / "mlflow.db")) as other:  # a server, say
        other.execute("PRAGMA journal_mode=WAL")
        other.execute("UPDATE runs SET user_id = 'someone'")
        other.commit()
        assert cli("report", "--results", copy).out == table
        assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert other.execute("UPDATE runs SET user_id = '' WHERE user_id = 'someone'").rowcount


def test_a_store_with_a_newer_schema_is_refused_untouched(results):
    file = results / "mlflow.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'later'")
    before = file.read_bytes()
    with pytest.raises(InputError, match="a newer MLflow wrote"):
        Store(Results.at(results))
    assert file.read_bytes() == before


def test_a_new_store_leaves_the_files_of_other_studies_alone(quick, results, shared):
    quick(*ONE, "--name", "old")
    shutil.rmtree(results / "cells")
    table = (results / "old/table.md").read_text()
    quick(*ONE, "--datasets", "demo", "--tracking-uri", shared)
    assert (results / "old/table.md").read_text() == table
