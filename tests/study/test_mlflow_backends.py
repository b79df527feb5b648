"""Our own SQL leaves in a store's file what MLflow's server does, and MLflow's client reads it."""

import sqlite3
from contextlib import closing

import pytest

from study.results.folder import Results
from study.tracking.runs import NAME, Point
from study.tracking.store import Store
from tests.support import mlflow_client

pytestmark = pytest.mark.slow


def write_a_bit_of_everything(store):
    run = store.run("cell", "a", "it's; data", "first", {"gone": "soon"}, started=1)
    curve = [Point("curve/loss", 1 / step, 1000 + step, step) for step in range(1100, 0, -1)]
    store.update(run, metrics=curve, params={"long": "x" * 7000, "tau": 0.5}, tags={"t": "1"})
    later = [curve[0], Point("score", 0.25, 7), Point("score", 0.125, 8), Point("score", 1.0, 6)]
    store.update(run, metrics=later, params={"tau": 0.5}, status="KILLED", ended=2)
    store.update(run, tags={"t": "2", "gone": None, NAME: "renamed"}, status="RUNNING")
    store.write(run, "plans/a b.json", b"{}")
    store.write(run, "stale.txt", b"")
    store.backend.remove(run, "stale.txt")
    store.tag_experiment(store.experiment("it's; data"), "view", "{}")
    store.run("cell", "b", "it's; data", "second", started=3)
    store.delete("cell", "b")
    return run


def rows_of(file, run):
    found = {}
    with closing(sqlite3.connect(file)) as sql:
        sql.row_factory = sqlite3.Row
        for table in ("runs", "metrics", "latest_metrics", "params", "tags"):
            rows = sql.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", [run.id])
            own = dict.fromkeys(["run_uuid", "experiment_id", "artifact_uri"])
            found[table] = sorted((dict(row) | own for row in rows), key=repr)
    return found


def test_both_backends_store_the_same_rows(results, mlflow_server):
    folder, rows = Results.at(results), []
    for uri, place in [(None, results), (mlflow_server.url, mlflow_server.folder)]:
        with folder.locked():
            run = write_a_bit_of_everything(Store(folder, uri))
        rows.append(rows_of(place / "mlflow.db", run))
        assert Store(folder, uri).runs["cell"] == {"a": run}

        client = mlflow_client(results, uri)
        (found,) = client.search_runs([run.experiment], "metrics.score < 0.2 and tags.t = '2'")
        assert found.info.run_name == "renamed"
        assert [file.path for file in client.list_artifacts(run.id)] == ["plans"]
        assert client.get_experiment(run.experiment).tags["view"] == "{}"
        client.delete_experiment(run.experiment)
        assert not Store(folder, uri).runs["cell"]
        assert Store(folder, uri).run("cell", "a", "it's; data", "again").id == run.id
    assert rows[0] == rows[1] and len(rows[0]["metrics"]) == 1103


def test_a_batch_that_fails_leaves_no_half_of_a_run(results):
    store = Store(Results.at(results))
    with pytest.raises(KeyboardInterrupt), store.backend.batch():
        store.backend._next_commit = float("inf")
        store.run("cell", "a", "data", "first")
        raise KeyboardInterrupt
    assert not Store(Results.at(results)).runs["cell"]
