"""Runs the tutorial's files and commands as they are printed."""

import re
import runpy
import shlex
import sys

import pandas as pd
import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_the_tutorial_goes_from_a_raw_log_to_a_table_and_recommendations(
    cli, results, monkeypatch, capsys
):
    monkeypatch.chdir(results.parent)
    monkeypatch.setattr("sys.path", list(sys.path))
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    for language, text in blocks:
        if language != "sh":
            (results.parent / text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        for words in map(shlex.split, text.splitlines()):
            if words[1:3] == ["-m", "study.run"]:
                done = cli(*words[3:])
                assert done.status == 0, done.out + done.err
            else:
                runpy.run_path(words[1])

    assert re.search(r"somebody new +3 +t\d+ +popular", capsys.readouterr().out)
    assert pd.read_csv(results / "mine-validation/runs.csv").value.isna().all()
    trials = pd.read_csv(results / "mine-tuned/trials.csv")
    assert trials["loss.lead"].dropna().between(0.1, 1.5).sum() == 4
    table = pd.read_csv(results / "mine-tuned/table.csv").set_index(["metric", "method"])["mean"]
    assert table["recall_at_20", "MF-Hinge"] > table["recall_at_20", "Popularity"]
    assert "MF-Hinge &" in (results / "mine-tuned/table.tex").read_text()
    lists = pd.read_csv("top5.csv", dtype=str)
    assert len(lists) == 150 * 5 and "007" in set(lists.user)
