"""A command draws only the studies that changed."""

import shutil

import pytest

from study.commands import report

pytestmark = pytest.mark.slow

ONE = ("grid", "--encoders", "MF,Popularity", "--losses", "BPR", "--seeds", 1)


@pytest.fixture
def drawn(monkeypatch):
    """Lists each study that is drawn, and the page when it is written."""
    names, tables, write = [], report.table_files, report.write_files

    def written(folder, files):
        names.extend(name for name in files if name == "report.html")
        write(folder, files)

    monkeypatch.setattr(report, "table_files", lambda each: names.append(each.name) or tables(each))
    monkeypatch.setattr(report, "write_files", written)
    return names


def test_only_what_changed_is_drawn_again(quick, cli, results, drawn, monkeypatch):
    def run(*words):
        drawn.clear()
        return quick(*ONE, *words).out, drawn.copy()

    table, _ = run()
    assert run("--name", "other")[1] == ["other", "report.html"]
    page = (results / "report.html").read_bytes()
    assert run() == (table, [])

    (results / "grid/table.md").write_text("edited")
    assert run() == (table, ["grid"])
    (results / "report.html").unlink()
    assert run() == (table, ["report.html"])
    shutil.rmtree(results / ".drawn")
    assert run() == (table, ["grid", "other"])
    (results / ".drawn/grid.json").write_text("{")
    assert run() == (table, ["grid"])
    assert (results / "report.html").read_bytes() == page

    assert "to Popularity" in cli("report", "--results", results, "--against", "Popularity").out
    assert run() == (table, ["grid", "report.html"])
    assert run("--metrics", "mrr_at_5")[1] == ["grid", "report.html"]
    monkeypatch.setattr(report, "CODE_VERSION", "a later release")
    assert run("--metrics", "mrr_at_5")[1] == ["grid", "other", "report.html"]


def test_a_study_is_drawn_again_when_the_users_metric_changes(quick, results, tmp_path):
    file = tmp_path / "own.py"
    for value in ("0.25", "0.625"):
        file.write_text(f"def level(lists):\n    return {value}\n")
        assert value in quick(*ONE, "--metrics", f"{file}:level").out
        assert value in (results / "report.html").read_text()
    file.write_text("def level(lists):\n    return 0.875\n")
    quick(*ONE, "--name", "other")
    assert "0.875" in (results / "report.html").read_text()


def test_an_outdated_figure_goes_even_if_the_store_was_deleted(quick, cli, results):
    quick(*ONE, "--figures", "rows")
    assert (results / "grid/rows.png").exists()
    (results / "mlflow.db").unlink()
    quick(*ONE, "--seeds", 2)
    assert not list(results.glob("grid/rows.*"))
