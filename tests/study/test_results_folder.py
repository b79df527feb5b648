"""Moving, rebuilding and merging results folders."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import ROOT, mlflow_client, mlflow_runs, snapshot

pytestmark = pytest.mark.slow

PAIR = ("grid", "--encoders", "MF", "--losses", "BPR,RCL")


@pytest.fixture(autouse=True)
def no_search_plots(monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


@pytest.mark.parametrize("name", ["moved", "a b%41#?é"])
def test_a_moved_folder_opens_with_its_artifacts(quick, cli, results, name):
    table = quick(*PAIR).out
    moved = results.rename(results.with_name(name))
    shutil.rmtree(moved / "cells")
    assert cli("report", "--results", moved).out == table
    client = mlflow_client(moved)
    assert all(client.list_artifacts(run.info.run_id) for run in mlflow_runs(moved))
    assert [path.name for path in results.parent.iterdir()] == [name]


def test_a_copy_leaves_the_original_alone(quick, results):
    quick(*PAIR, "--seeds", 1)
    before = snapshot(results)
    quick(*PAIR, "--results", shutil.copytree(results, results.with_name("copy")))
    assert snapshot(results) == before


@pytest.mark.parametrize("lost", ["mlflow.db", "artifacts"])
def test_a_deleted_store_is_rebuilt_from_the_folders(quick, cli, results, lost):
    table = quick(*PAIR, "--tune", 1, "--seeds", 1).out
    copy = shutil.copytree(results, results.with_name("copy"), ignore=shutil.ignore_patterns(lost))
    assert cli("report", "--results", copy).out == table
    assert [len(mlflow_runs(copy, kind)) for kind in ("cell", "search", "trial")] == [2, 2, 2]


@pytest.mark.parametrize("lost", ["mlflow.db", "artifacts"])
def test_the_page_of_a_rebuilt_store_keeps_the_other_studies_figures(quick, cli, results, lost):
    cli("weighting", "--inline", "--results", results)
    copy = shutil.copytree(results, results.with_name("copy"), ignore=shutil.ignore_patterns(lost))
    quick(*PAIR, "--seeds", 1, "--results", copy)
    assert 'aria-label="weighting: weighting"' in (copy / "report.html").read_text()


def test_a_damaged_store_says_how_to_mend_it(quick, results):
    (results / "mlflow.db").write_text("not a database")
    assert "move it away and it is rebuilt" in quick(*PAIR, status=2).err


def test_a_relative_sqlite_uri_works(quick, results, monkeypatch):
    monkeypatch.chdir(results.parent)
    (results / "mlflow.db").rename("mine.db")
    quick(*PAIR, "--tracking-uri", "sqlite:///mine.db")
    assert len(mlflow_runs(results, uri=f"sqlite:///{results.parent}/mine.db")) == 4
    assert not (results / "mlflow.db").exists()


def test_sqlite_stays_off_a_network_mount(quick, tmp_path, monkeypatch):
    mounts = [("/", "ext4"), (str(tmp_path / "nfs"), "nfs4")]
    listed = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    quick(*PAIR, "--seeds", 1, "--results", tmp_path / "nfs/results")
    assert not list((tmp_path / "nfs").rglob("*.db")) and list((tmp_path / "cache").rglob("*.db"))
    assert (
        "network mount"
        in quick(*PAIR, "--tracking-uri", f"sqlite:///{tmp_path}/nfs/a.db", status=2).err
    )


@pytest.mark.parametrize("command", [PAIR, ["report"], ["ui"]])
def test_a_folder_in_a_newer_format_is_refused_untouched(cli, results, command):
    (results / "recstudy.json").write_text('{"format": 999}')
    before = snapshot(results)
    done = cli(*command, "--results", results)
    assert done.status == 2 and "newer recstudy" in done.err and snapshot(results) == before


WITHOUT_RAY_OR_MLFLOW = """
import sys
sys.modules.update(ray=None, mlflow=None)
from study.run import main
sys.exit(main())
"""


def test_cells_trained_without_ray_or_mlflow_are_imported_and_reused(quick, cli, results, tiny):
    host = results.with_name("host")
    words = [*PAIR, "--datasets", tiny, "--seeds", "1", "--set", "train.epochs=2", "--tune", "2"]
    command = [sys.executable, "-c", WITHOUT_RAY_OR_MLFLOW, *words, "--inline", "--results", host]
    out = subprocess.check_output(command, cwd=ROOT, text=True)
    table = (host / "grid-tuned/table.md").read_text()
    assert "2 cells imported, 0 were" in cli("import", host, "--results", results).err
    assert "0 cells imported, 2 were" in cli("import", host, "--results", results).err
    done = quick(*words)
    assert "0 trials to run" in done.err and "0 cells to train" in done.err
    assert "MF-RCL" in out and out == done.out
    assert table == (results / "grid-tuned/table.md").read_text()
    assert len(mlflow_runs(results)) == 2


def edit(change):
    def apply(folder: Path):
        result = json.loads((folder / "result.json").read_text())
        change(result)
        (folder / "result.json").write_text(json.dumps(result))

    return apply


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edit(lambda result: result["settings"].update({"train.lr": 1})), "do not give its key"),
        (
            edit(lambda result: result["test"].update(recall_at_20=float("nan"))),
            "test.recall_at_20",
        ),
        (edit(lambda result: result["test"].clear()), "scores are missing"),
        (edit(lambda result: result.pop("history")), "history"),
        (lambda folder: (folder / "result.json").write_text("{"), "result.json is damaged"),
        (lambda folder: (folder / "weights.pt").write_bytes(b"PK"), "weights.pt is damaged"),
    ],
)
def test_import_checks_each_cell(quick, cli, results, damage, cause):
    target = shutil.copytree(results, results.with_name("target"))
    quick(*PAIR, "--seeds", 1)
    bad, good = (results / "cells").iterdir()
    damage(bad)
    done = cli("import", results, "--results", target)
    assert done.status == 1 and f"{bad.name}: " in done.err and cause in done.err
    assert [folder.name for folder in (target / "cells").iterdir()] == [good.name]
