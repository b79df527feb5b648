"""A command runs the code and the settings that it started with."""

import shutil

import pandas as pd
import pytest

from tests.support import write_editable_loss

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


@pytest.mark.parametrize(
    ("command", "edited", "output"),
    [
        (["grid"], "mine.py", "grid/runs.csv"),
        (["grid"], "my_helper.py", "grid/runs.csv"),
        (["search", "--trials", 3], "mine.py", "search/trials.csv"),
    ],
)
def test_saving_a_plugin_during_a_run_changes_nothing(
    quick, results, tmp_path, monkeypatch, command, edited, output
):
    calm = shutil.copytree(results, tmp_path / "calm")
    words = [*command, "--encoders", "MF", "--losses", write_editable_loss(tmp_path)]
    monkeypatch.setenv("EDIT_WHILE_TRAINING", edited)
    quick(*words)
    assert "SIGN = -1" in (tmp_path / edited).read_text()

    write_editable_loss(tmp_path)
    assert "0 cells to train" in quick(*words).err
    quick(*words, "--results", calm)
    pd.testing.assert_frame_equal(pd.read_csv(results / output), pd.read_csv(calm / output))


def test_recommend_passes_over_a_row_whose_code_is_no_longer_what_was_scored(
    quick, cli, results, tiny, tmp_path
):
    loss = write_editable_loss(tmp_path)
    quick("grid", "--encoders", "MF", "--losses", loss, "--set", "train.epochs=20")
    quick("grid", "--encoders", "MF", "--losses", "BPR", "--set", "train.lr=1e-9")
    words = ["recommend", "--datasets", tiny, "--results", results]
    assert cli(*words).err.startswith("MF-Mine")

    write_editable_loss(tmp_path, sign="-1")
    assert cli(*words).err.startswith("MF-BPR")
    assert "has changed since then" in cli(*words, "--method", "MF-Mine").err


def test_a_moved_results_folder_finds_its_plugin_in_the_working_folder_or_asks_for_it(
    quick, cli, results, tiny, tmp_path, monkeypatch
):
    loss = write_editable_loss(tmp_path)
    quick("grid", "--encoders", "MF", "--losses", loss, "--set", "train.epochs=20")
    quick("grid", "--encoders", "MF", "--losses", "BPR", "--set", "train.lr=1e-9")
    (tmp_path / "old").mkdir()
    words = ["recommend", "--datasets", tiny, "--results", results.rename(tmp_path / "old/results")]
    done = cli(*words)
    assert done.status == 2 and "mine.py" in done.err
    monkeypatch.chdir(tmp_path)
    assert cli(*words).err.startswith("MF-Mine")
