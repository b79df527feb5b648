"""Runs the second tutorial's files and commands as they are printed."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_a_new_encoder_gets_a_whole_experiments_section(cli, results, monkeypatch, capsys):
    monkeypatch.chdir(results.parent)
    monkeypatch.setattr("sys.path", list(sys.path))
    # The paper uses none of the searches' many plots.
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})
    page, messages = (ROOT / "docs/paper-tutorial.md").read_text(), {}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language != "sh":
            (results.parent / text.split()[1]).write_text(text)
            continue
        for words in map(shlex.split, text.splitlines()):
            if words[1:3] == ["-m", "study.run"]:
                done = cli(*words[3:])
                assert done.status == 0, done.out + done.err
                messages[words[3]] = done.err
            elif words[0] == "python":
                runpy.run_path(words[1])
            elif shutil.which(words[0]):
                tex = subprocess.run(
                    words, capture_output=True, text=True, stdin=subprocess.DEVNULL
                )
                assert tex.returncode == 0, tex.stdout
                assert "Overfull" not in tex.stdout and "too large" not in tex.stdout

    assert "held_out" in capsys.readouterr().out
    for name in re.findall(r"\\input\{(.+)\}", page):
        assert (results.parent / f"{name}.tex").is_file()
    assert "0 cells to train" in messages["beyond.toml"]
    assert "2 cells to train, 2 done" in messages["parts.toml"]
    assert "8 cells to train, 4 done" in messages["noise.toml"]
    beyond = pd.read_csv(results / "beyond/table.csv")
    assert len(beyond) == 18 and beyond["mean"].notna().all()
    assert pd.read_csv(results / "main-tuned/groups.csv")["mean"].count() == 2 * 6 * 2 * 3
    assert "encoder.weight & 0.005 to 0.5, log" in (results / "main-tuned/settings.tex").read_text()
    (claim,) = pd.read_csv(results / "parts/claims.csv").itertuples()
    assert claim.metric == "ndcg_at_20" and claim.margin > 0
