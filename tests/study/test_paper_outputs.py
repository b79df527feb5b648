"""Tests over users, groups, the paper's tables and its figures, from made-up cells."""

import io
import itertools
import re
from dataclasses import replace

import matplotlib.text
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from search_spaces.schema.outputs import Claim
from study.commands.view import View
from study.report.figures.drawing import _figure
from study.report.figures.files import _charts, figure_files
from study.report.figures.styles import styles_of
from study.report.files import table_files
from study.report.scores import current_scores
from study.report.statistics.claims import findings
from study.report.statistics.gains import gains
from study.report.tables.build import build_table
from study.report.tables.groups import groups_frame, groups_table
from study.report.tables.latex import latex
from study.report.tables.paper import paper_table
from study.results.folder import Results
from tests.study.made_up import cell_of, record_of
from tests.support import pairs_of
from trainables.metrics import Ranks
from trainables.metrics.lists import TopLists
from trainables.storage.records import Epoch

BASE, BETTER, NOISY = [0.050, 0.060, 0.070], [0.0601, 0.0700, 0.0799], [0.075, 0.06, 0.06]


def with_hits(hits, seedless=(), **changes):
    """`hits` maps a label to seeds by users: whether the user's one held-out item is on top."""
    means = {label: np.mean(each, axis=1).tolist() for label, each in hits.items()}
    record = record_of(means, **changes)
    plan = record.plans[0]
    rows = [
        row.replace(cells=row.cells[:1] * len(row.cells)) if row.label in seedless else row
        for row in plan.rows
    ]

    def ranks(key):
        label, seed = key.split("/")
        own = np.asarray(hits[label][int(seed)], np.uint8)
        return {"test": Ranks(own, np.ones(len(own), int))}

    return replace(record, plans=[plan.replace(rows=rows)], read_ranks=ranks)


def test_the_test_over_users_is_scipys_on_each_users_mean_over_seeds():
    rng = np.random.default_rng(0)
    hits = {label: rng.random((3, 300)) < p for label, p in [("A", 0.3), ("B", 0.45), ("C", 0.3)]}
    record = with_hits(hits)
    _, gain, _ = gains(current_scores(record)[0].rows, "recall_at_20")
    assert gain.p_users == pytest.approx(stats.ttest_rel(*(hits[x].mean(0) for x in "BA"))[1], 1e-4)
    assert gain.p_users_holm == pytest.approx(2 * gain.p_users)
    (section,) = build_table(record).sections
    assert ["§" in row[2] for row in section.rows] == [False, True, False]
    assert any(note.startswith("§") and "noise of training" in note for note in section.notes)


@pytest.mark.slow
def test_tests_over_users_keep_their_error_rates():
    """Users differ widely, and most have no hit. B's true mean is A's plus the margin, 0.1."""
    rng, tries = np.random.default_rng(0), 1000
    claims = [{"text": "same", "same": {"B": ["A"]}, "margin": 0.1, "over": "users"}]
    template = with_hits({label: [[0]] for label in ("A", "A2", "A3", "B")}, claims=claims)
    false_marks = false_claims = 0
    for _ in range(tries):
        chance = 0.9 * rng.beta(0.5, 3, size=300)
        hits = {f"{label}/0": rng.random(300) < chance for label in ("A", "A2", "A3")}
        hits["B/0"] = rng.random(300) < chance + 0.1
        ranks = {key: Ranks(each.astype(np.uint8), np.ones(300, int)) for key, each in hits.items()}
        record = replace(template, read_ranks=lambda key, ranks=ranks: {"test": ranks[key]})
        equal_rows = gains(current_scores(record)[0].rows[:3], "recall_at_20")[1:]
        false_marks += any(gain.p_users_holm < 0.05 for gain in equal_rows)
        false_claims += findings(record)[0].verdict == "holds"
    for count, rate in [(false_marks, 0.05), (false_claims, 0.025)]:
        assert stats.binomtest(count, tries, rate).pvalue > 0.01, count


def test_rows_with_no_seed_get_an_interval_and_a_verdict_over_users():
    first = np.arange(200) < 50
    hits = {"A": [first] * 2, "B": [np.arange(200) < 80] * 2}
    record = with_hits(hits, "AB", claims=[{"text": "B wins", "beats": {"B": ["A"]}}])
    low, high = stats.ttest_1samp(first * 1.0, 0).confidence_interval()
    assert build_table(record).sections[0].rows[0][1] == f"0.2500 (±{(high - low) / 2:.4f})"
    (finding,) = findings(record)
    assert finding.verdict == "holds" and "over 200 users" in finding.evidence
    one_seed = with_hits({x: hits[x][:1] for x in hits}, claims=record.plans[0].claims)
    assert findings(one_seed)[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("claim", "verdict", "sign"),
    [
        ({"same": {"better": ["base"]}, "margin": 0.011}, "holds", 1),
        ({"same": {"better": ["base"]}, "margin": 0.0101}, "inconclusive", 1),
        ({"same": {"base": ["better"]}, "margin": "10%"}, "contradicted", -1),
        ({"same": {"base": ["better"]}, "margin": "15%"}, "holds", -1),
        ({"trails": {"base": ["better"]}}, "holds", -1),
        ({"trails": {"better": ["base"]}}, "contradicted", 1),
    ],
)
def test_an_effect_is_the_first_row_minus_the_second_whatever_is_claimed(claim, verdict, sign):
    record = record_of({"base": BASE, "better": BETTER}, claims=[{"text": "t", **claim}])
    (finding,) = findings(record)
    assert (finding.verdict, finding.effect.mean) == (verdict, pytest.approx(sign * 0.01))


@pytest.mark.parametrize("margin", [None, 0, "2", "-1%", "0%", "nan%"])
def test_a_claim_of_no_difference_needs_a_margin(margin):
    with pytest.raises(ValueError, match="margin"):
        Claim(text="t", same={"A": ["B"]}, margin=margin)


def test_an_inconclusive_claim_shows_the_corrected_interval_that_spans_zero():
    rows = {"ours": BASE, "A": [0.060, 0.072, 0.084], **dict.fromkeys("BCDEFGH", NOISY)}
    claims = [{"text": "wins", "beats": {"ours": list("ABCDEFGH")}}]
    (finding,) = findings(record_of(rows, claims=claims))
    assert finding.effect.p() < 0.05 and finding.verdict == "inconclusive"
    assert re.search(r"99\.38% interval -0\.\d+ to \+0\.\d+", finding.evidence)


def grouped(**changes):
    """Four users with 1, 1, 5 and 5 training items. Item 0 is popular, and 1 and 2 are not."""
    held = pairs_of([[0], [1], [0, 1], [2]], 3)
    top = np.array([[0, 1], [0, 1], [0, 2], [2, 0]], np.int32)
    degrees = np.array([1, 1, 5, 5]), np.array([6, 3, 3])
    lists = TopLists(np.arange(4), top, held, *degrees, np.ones(3, bool))
    ranks = Ranks(np.array([1, 2, 1, 0, 1], np.uint8), held.user_degrees)
    figures = [{"kind": kind, "groups": 2} for kind in ("user-groups", "item-groups")]
    defaults = {"metrics": ["recall_at_1", "coverage_at_1"], "figures": figures}
    return replace(
        record_of({"new": [0.5], "old": [0.5]}, **defaults | changes),
        read_ranks=lambda key: {"test": ranks} if key == "new/0" else {},
        read_lists=lambda key: lists if key == "new/0" else None,
    )


def test_any_metric_is_broken_down_by_users_and_by_items():
    record = grouped()
    frame = groups_frame(record).set_index(["method", "by", "metric"]).sort_index()["mean"]
    assert frame["new", "users", "recall_at_1"].tolist() == [0.5, 0.75]
    assert frame["new", "items", "recall_at_1"].tolist() == [1 / 3, 1]
    assert frame["new", "users", "coverage_at_1"].tolist() == [1 / 3, 2 / 3]
    assert frame["new", "items", "coverage_at_1"].tolist() == [0.5, 1]
    assert frame["old"].isna().all()
    section = groups_table(record).sections[0]
    assert (section.header, section.rows[-1]) == (["Method", "≤1", ">1"], ["Users", "2", "2"])
    points = _charts(record)["user-groups"][1].points
    assert [(point.x, point.mean) for point in points[:2]] == [("≤1", 0.5), (">1", 0.75)]
    notes = build_table(record).sections[0].notes
    assert "— old: No Coverage@1, since a cell has no stored lists." in notes


@pytest.mark.slow
def test_an_own_metric_runs_only_where_it_was_named_and_its_fault_is_a_gap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "def first(lists):\n    return lists.items[:, 0]\nfirst.lower_is_better = True\n"
    (tmp_path / "mine.py").write_text(text + "def broken(lists):\n    return 1 / 0\n")
    folders = [Results.at(name) for name in ("results", "copy")]
    for folder in folders:
        with folder.locked():
            pass
    view = View(metrics=["mine.py:first", "mine.py:broken"])
    record = view.apply({"data": grouped()}, folders[0])["data"]
    (section,) = build_table(record).sections
    assert (section.header[1], section.rows[0][1], section.rows[0][3]) == ("first ↓", "0.5000", "—")
    assert any("mine.py, line 5: ZeroDivisionError" in note for note in section.notes)

    def redrawn(folder):
        stored = {"data": replace(record, own_metrics={})}
        return build_table(View().apply(stored, folder)["data"]).sections[0]

    assert redrawn(folders[0]) == section
    assert redrawn(folders[1]).rows[0][1] == "—" and "names it" in str(redrawn(folders[1]).notes)
    (tmp_path / "mine.py").unlink()
    assert "No first, broken, since there is no file mine.py." in str(redrawn(folders[0]).notes)


def test_the_papers_layout_improves_on_the_strongest_baseline_of_each_column():
    one = record_of({"A": BASE, "B": [0.01] * 3, "ours": BETTER, "variant": [0.9] * 3}, "one")
    two = record_of({"A2": BASE, "B2": BETTER, "new": NOISY}, "two")
    plans = [one.plans[0].replace(ours=["ours", "variant"]), *two.plans]
    table = paper_table(replace(one, plans=plans, cells=one.cells | two.cells))
    (section,) = table.sections
    assert section.rows[-2] == ["Improvement", "+16.7%*", "-7.1%"]
    assert section.rows[-1][2] == f"{min(1, 2 * stats.ttest_rel(NOISY, BETTER).pvalue):.3f}"
    assert section.emphasis == {(3, 1): "best", (2, 1): "second", (5, 2): "best", (6, 2): "second"}
    assert r"\multicolumn{1}{c}{one} & \multicolumn{1}{c}{two}" in latex(table)
    unfinished = paper_table(record_of({"A": BASE, "B": [0.9, 0.9, None], "ours": BETTER}))
    assert unfinished.sections[0].rows[-1] == ["Improvement", "—"]


def test_a_table_too_wide_for_a_page_is_cut_between_metrics():
    metrics = [f"recall_at_{k}" for k in range(1, 11)]
    text = table_files(with_hits({"A": [[0, 1], [1, 1]], "B": [[0, 0], [0, 1]]}, metrics=metrics))
    text = text["table.tex"].decode()
    assert re.findall(r"Recall@(\d+)", text) == list(map(str, range(1, 11)))
    assert text.count("Method &") > 2 and "tiny" not in text and text.count("Best in bold") == 1


def test_costs_printed_figures_and_negatives_are_shown_with_their_marks():
    record = record_of({"X": [0.1], "Y": [0.2]}, metrics=["recall_at_20", "seconds", "memory"])
    settings = {"loss.negatives": 32, "train.schedule": "linear"}
    timings = {"select_seconds": 2, "final_seconds": 1.5}
    record.cells["X/0"] = cell_of("X/0", 0.1, timings=timings, settings=settings, capped=True)
    record.plans[0].rows[0] = record.plans[0].rows[0].replace(paper_on_test=True)
    (section,) = build_table(record).sections
    assert section.rows[0] == ["X ‡", "0.1000", "", "0.0696¶", "+0.0304", "3.5", "1", "1"]
    assert section.emphasis[1, 5] == "best"
    assert "X: Trained with 32 sampled negatives for each pair." in section.notes


def test_a_heat_map_holds_each_pair_of_swept_values():
    record = record_of({str(n): [n / 10] for n in range(6)}, figures=[{"kind": "heatmap"}])
    values = itertools.product([1, 2], [0.1, 0.2, 0.5])
    for place, (layers, tau) in enumerate(values):
        swept = {"encoder.layers": layers, "loss.tau": tau}
        record.plans[0].rows[place] = record.plans[0].rows[place].replace(label="X", swept=swept)
    chart = _charts(record)["heatmap-layers-tau"][1]
    (axes,) = _figure(chart, pd.DataFrame(chart.points, dtype=object)).axes
    assert axes.collections[0].get_array().tolist() == [[0, 0.3], [0.1, 0.4], [0.2, 0.5]]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0.1", "0.2", "0.5"]


@pytest.mark.slow
def test_a_figure_has_a_columns_width_its_caption_outside_and_the_models_without_epochs():
    figures = [{"kind": "curves", "x": "seconds"}]
    record = record_of({"MF": [0.1], "EASE": [0.2]}, title="My 100% title", figures=figures)
    scores = {"recall_at_20": 0.3}
    epoch = Epoch(epoch=1, steps=1, seconds=2, timestamp=0, loss=1, metrics=scores)
    record.cells["MF/0"] = cell_of("MF/0", 0.1, history=[epoch])
    record.cells["EASE/0"] = cell_of(
        "EASE/0", 0.2, validation=scores, timings={"select_seconds": 5}
    )
    files = figure_files(record)
    points = pd.read_csv(io.BytesIO(files["curves-seconds.csv"]))
    assert dict(zip(points.method, points.x, strict=True)) == {"MF": 2, "EASE": 5}
    assert re.search(rb"/MediaBox \[ 0 0 237\.6 ", files["curves-seconds.pdf"])
    assert files["curves-seconds.txt"] == b"My 100% title. Scores during training. One seed.\n"
    assert (
        rb"\caption{My 100\% title. Scores during training. One seed.}"
        in files["curves-seconds.tex"]
    )
    chart = _charts(record)["curves-seconds"][1]
    figure = _figure(chart, pd.DataFrame(chart.points, dtype=object))
    texts = " ".join(each.get_text() for each in figure.findobj(matplotlib.text.Text))
    assert "EASE" in texts and "title" not in texts and "seed" not in texts


def test_methods_that_share_a_table_differ_in_colour_and_marker_and_keep_both_later():
    large = record_of({f"m{n}": [0.1] for n in range(24)})
    small = record_of({f"m{n}": [0.1] for n in (0, 8, 16, 23)})
    styles = styles_of([large, small])
    assert len({style.marker for style in styles.values()}) == 24
    assert len({styles[row.label].colour for row in small.plans[0].rows}) == 4
    later = record_of({"a new one": [0.1], "m0": [0.1]})
    later.cells["a new one/0"] = cell_of("a new one/0", 0.1, started=9)
    assert styles_of([later, large, small]).items() >= styles.items()
