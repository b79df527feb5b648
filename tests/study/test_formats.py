import io
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from study.commands.tables import show_study
from study.report.statistics.claims import claims_frame, claims_table, findings
from study.report.tables import formats
from study.report.tables.build import build_table
from study.report.tables.frames import runs_frame, table_frame
from study.report.tables.latex import latex
from tests.study.made_up import cell_of, record_of
from tests.support import ROOT
from trainables.metrics import FORMULAS, Formula, Ranks
from trainables.storage.records import Hardware

AWKWARD = ["a_b & <i>50%", "=1+1", r"[x]|\input{y}$^~#", "*a* `b` [bold]c[/]", '"><img src=x>']
BASE, BETTER, NOISY = [0.050, 0.060, 0.070], [0.0601, 0.0700, 0.0799], [0.075, 0.06, 0.06]


def awkward(text):
    claims = [{"text": text, "beats": {text: ["base"]}}]
    return record_of(
        {text: BETTER, "base": BASE, "noisy": NOISY}, text, claims=claims, unpaired_level=0.5
    )


def test_a_row_has_the_papers_figure_the_difference_and_a_mark_for_guesses():
    (section,) = build_table(record_of({"X": [0.07, 0.072]})).sections
    assert section.header == ["Method", "Recall@20", "Paper", "Diff.", "Seeds"]
    assert section.rows[0] == ["X ‡", "0.0710 ± 0.0014", "0.0696", "+0.0014", "2"]
    assert "‡ X: Guessed loss.tau." in section.notes


def test_a_missing_seed_leaves_no_mean_no_gain_and_no_emphasis():
    (section,) = build_table(record_of({"X": [0.01, 0.02], "Y": [0.07, None]})).sections
    assert section.rows[1][1:] == ["—", "", "0.0696", "—", "1 of 2"]
    assert section.emphasis == {}


def test_a_table_marks_the_best_the_second_and_the_gains_that_are_real():
    record = record_of({"base": BASE, "better": BETTER, "noisy": NOISY})
    (section,) = build_table(record).sections
    assert [row[2] for row in section.rows] == ["", "+16.7%*", "+8.3%"]
    assert section.emphasis == {(1, 1): "best", (2, 1): "second"}
    assert any("paired by repeat over 3 seeds" in note and "Holm" in note for note in section.notes)
    assert "**0.0700 ± 0.0099**" in formats.markdown(build_table(record))
    assert "| *0.0650 ± 0.0087* |" in formats.markdown(build_table(record))
    assert r"\underline{0.0650 $\pm$ 0.0087}" in latex(build_table(record))
    line = table_frame(record).iloc[1]
    assert line.p_holm == pytest.approx(2 * line.p)
    assert line.p == pytest.approx(stats.ttest_rel(BETTER, BASE).pvalue)
    (section,) = build_table(record.against("BETTER")).sections
    assert [row[2] for row in section.rows] == ["-14.3%*", "", "-7.1%"]


def test_the_unpaired_test_has_its_own_mark_and_misses_what_pairing_finds():
    rows = {"base": BASE, "better": BETTER, "far": [0.9, 0.8, 0.85]}
    (section,) = build_table(record_of(rows, unpaired_level=0.001)).sections
    assert [row[2].partition("%")[2] for row in section.rows] == ["", "*", "*°"]


def test_one_seed_gives_no_star_and_no_verdict():
    claims = [{"text": "B wins", "beats": {"B": ["A"]}}]
    record = record_of({"A": [0.01], "B": [0.09]}, claims=claims, unpaired_level=0.001)
    assert build_table(record).sections[0].rows[1][2] == "+800.0%"
    (finding,) = findings(record)
    assert finding.verdict == "inconclusive" and "+0.0800 (1 seed" in finding.evidence


def test_each_claim_gets_a_verdict_for_each_dataset():
    pairs = [("better", "base"), ("base", "better"), ("noisy", "base"), ("late", "base")]
    claims = [{"text": f"{a} over {b}", "beats": {a: [b]}} for a, b in pairs]
    rows = {"base": BASE, "better": BETTER, "noisy": NOISY, "late": [0.9, 0.9, None]}
    record = record_of(rows, claims=claims, paper_datasets=["data", "other"])
    frame = claims_frame(findings(record)).set_index("dataset")
    assert frame.verdict["data"].tolist() == ["holds", "contradicted", "inconclusive", "not run"]
    assert frame.verdict["other"].tolist() == ["not run"] * 4
    assert frame.low.iloc[0] < frame.effect.iloc[0] == pytest.approx(0.01)
    assert "Not run on other" in formats.markdown(build_table(record))


def test_a_trend_is_the_change_along_the_fitted_line():
    claims = [{"text": word, word: "loss.gamma"} for word in ("rises", "falls")]
    rows = {
        x: [base + x * slope for base, slope in zip(BASE, (0.0099, 0.01, 0.0101), strict=True)]
        for x in (0, 1, 3)
    }
    rises, falls = findings(
        record_of({str(x): v for x, v in rows.items()}, swept="loss.gamma", claims=claims)
    )
    assert (rises.verdict, falls.verdict) == ("holds", "contradicted")
    assert rises.effect.mean == falls.effect.mean == pytest.approx(0.03)


@pytest.mark.parametrize("text", AWKWARD)
def test_names_stay_text_in_the_terminal_markdown_and_csv(text, capsys):
    record = awkward(text)
    formats.show(build_table(record))
    assert f"{text} ‡" in capsys.readouterr().out

    for table in (build_table(record), claims_table(record, findings(record))):
        tokens = MarkdownIt("commonmark").enable("table").parse(formats.markdown(table))
        inline = [child for token in tokens for child in token.children or []]
        assert {each.content for each in inline if each.type != "text"} <= {""}
        assert text in [child.content for child in inline]

    safe = "'=1+1" if text == "=1+1" else text
    frame = pd.read_csv(io.BytesIO(formats.csv(table_frame(record))))
    assert [frame.method[0], frame.dataset[0], frame.against[0]] == [safe] * 3
    assert frame.difference[0] == pytest.approx(0.0004)
    assert pd.read_csv(io.BytesIO(formats.csv(claims_frame(findings(record))))).claim[0] == safe


def test_latex_escapes_every_special_character():
    text = latex(build_table(awkward(AWKWARD[0])))
    assert r"a\_b \& $<$i$>$50\%" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    tables = "".join(latex(build_table(awkward(label))) for label in AWKWARD)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_hill_is_no_trend():
    rows = {
        str(x): [top + x * n / 1e5 for n in range(3)]
        for x, top in enumerate([0.03, 0.07, 0.069, 0.066])
    }
    claims = [{"text": "up", "rises": "loss.gamma"}]
    (finding,) = findings(record_of(rows, swept="loss.gamma", claims=claims))
    assert finding.verdict == "contradicted" and finding.effect.interval[1] < 0
    assert finding.part.name == "X: change from loss.gamma=1 to 3"


def notes_of(record):
    return " ".join(build_table(record).sections[0].notes)


def test_a_new_metric_is_one_function_and_a_cell_without_ranks_leaves_a_gap(monkeypatch):
    monkeypatch.setitem(FORMULAS, "hits", Formula("Hits", lambda ranks, k: ranks.total(k)))
    record = record_of({"new": [0.5], "old": [0.4]}, metrics=["recall_at_20", "hits_at_7"])
    ranks = Ranks(np.array([7, 1, 8, 0, 2], np.uint8), np.array([3, 0, 2]))
    record = replace(record, read_ranks=lambda key: {"test": ranks} if key == "new/0" else {})
    (section,) = build_table(record).sections
    column = section.header.index("Hits@7")
    assert [(row[1], row[column]) for row in section.rows] == [
        ("0.5000", "1.5000"),
        ("0.4000", "—"),
    ]
    assert "— old: No Hits@7, since a cell has no stored ranks." in section.notes
    assert runs_frame(record).value.tolist() == [0.5, 1.5, 0.4, None]


def test_a_claim_on_a_metric_that_a_cell_lacks_is_not_run():
    claims = [{"text": "B wins", "beats": {"B": ["A"]}, "metric": "MRR@10"}]
    (finding,) = findings(record_of({"A": BASE, "B": BETTER}, claims=claims))
    assert (finding.verdict, finding.metric) == ("not run", "mrr_at_10")


def test_a_table_says_how_much_it_scored_and_by_which_recipe():
    scored = [{"users": n, "of_users": 943, "pairs": 1500, "of_pairs": 20000} for n in (107, 99)]
    record = record_of({"X": BASE}, scored=scored, recipe="fast", validation="latest")
    assert "Scored 99 to 107 of 943 users, on 1,500 of 20,000 test pairs." in notes_of(record)
    assert "Recipe: fast. Validation: the latest pairs." in notes_of(record)
    for frame in (runs_frame(record), table_frame(record)):
        assert (frame.recipe[0], frame.validation_split[0]) == ("fast", "latest")
    assert "Recipe" not in notes_of(record_of({"X": BASE}))


def test_a_table_notes_a_row_whose_seeds_mix_devices():
    record = record_of({"X": BASE, "Y": BASE})
    card = Hardware(device="A100", cpu="x86", threads=1)
    record.cells["Y/1"] = cell_of("Y/1", 0.06, hardware=card)
    assert notes_of(record).count("devices") == 1
    assert "Y: Its seeds were trained on different devices: A100, cpu." in notes_of(record)


def test_earlier_rows_follow_the_current_ones_and_play_no_part_in_claims(capsys):
    claims = [{"text": "B wins", "beats": {"B": ["A"]}}]
    first, second = record_of({"B": BETTER}, command="one"), record_of({"A": BASE}, command="two")
    record = record_of({"A": BASE}, claims=claims, earlier=second.plans + first.plans)
    record.cells.update(first.cells)
    sections = build_table(record).sections
    assert [(each.title, each.rows[0][0]) for each in sections] == [
        ("data", "A ‡"),
        ("data, earlier", "A [earlier 1] ‡"),
        ("data, earlier", "B ‡"),
    ]
    assert sections[2].notes[0] == "From an earlier command: one"
    for frame in (runs_frame(record), table_frame(record)):
        assert set(frame.note[frame.method == "B"]) == {"earlier: one"}
    assert findings(record)[0].verdict == "not run"
    show_study(record)
    out = capsys.readouterr().out
    assert "B ‡" in out and "[earlier 1]" not in out and "in table.md: 1" in out


@pytest.mark.slow
def test_reports_import_neither_torch_nor_mlflow_nor_optuna_nor_matplotlib():
    code = "import sys, study.report.page.render, study.commands.tables; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "study.report.page" in loaded and not {"torch", "mlflow", "optuna", "matplotlib"} & set(
        loaded
    )
