import io
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from study.report import formats
from study.report.table import build_table, table_frame
from study.tracking.studies import StudyRecord

AWKWARD = ["a_b & <i>50%", "=1+1", r"[x]|\input{y}$^~#", "*a* `b` [bold]c[/]"]


def record_of(label, values=(0.07, 0.072)):
    row = {
        "label": label,
        "swept": {},
        "paper": {"recall_at_20": 0.0696},
        "guesses": ["loss.tau"],
        "notes": [],
        "cells": [{"key": "a"}, {"key": "b"}],
    }
    plan = {
        **dict.fromkeys(["title", "source", "dataset"], label),
        "synthetic": False,
        "has_settings": True,
        "protocol": "validation",
        "set": {},
        "trials": 0,
        "task": "ranking",
        "metrics": ["recall_at_20"],
        "rows": [row, row],
    }
    results = {
        key: {"test": {"recall_at_20": value}, "capped": False}
        for key, value in zip("ab", values, strict=False)
    }
    return StudyRecord("name", [plan], results, {}, {})


def test_a_row_has_the_papers_figure_the_difference_and_a_mark_for_guesses():
    (block,) = build_table(record_of("X")).blocks
    assert block.header == ["Method", "Recall@20", "Paper", "Diff.", "Seeds"]
    assert block.rows[0] == ["X ‡", "0.0710 ± 0.0014", "0.0696", "+0.0014", "2"]
    assert "‡ X: Guessed loss.tau." in block.notes


def test_a_missing_seed_leaves_no_mean_and_no_difference():
    (block,) = build_table(record_of("X", values=[0.07])).blocks
    assert block.rows[0][1:] == ["—", "0.0696", "—", "1 of 2"]


@pytest.mark.parametrize("label", AWKWARD)
def test_names_stay_text_in_the_terminal_markdown_and_csv(label, capsys):
    record = record_of(label)
    formats.show(build_table(record))
    assert f"{label} ‡" in capsys.readouterr().out

    tokens = MarkdownIt("commonmark").enable("table").parse(formats.markdown(build_table(record)))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"}
    assert f"{label} ‡" in [child.content for child in inline]

    frame = pd.read_csv(io.BytesIO(formats.csv(table_frame(record))))
    assert frame.method[0] == ("'=1+1" if label == "=1+1" else label)
    assert frame.difference[0] == pytest.approx(0.0014)


def test_latex_escapes_every_special_character():
    text = formats.latex(build_table(record_of(AWKWARD[0])))
    assert r"a\_b \& \textless{}i\textgreater{}50\%" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    tables = "".join(formats.latex(build_table(record_of(label))) for label in AWKWARD)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
