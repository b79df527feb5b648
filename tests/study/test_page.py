"""What report.html says first, and how it behaves in a browser."""

import io
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from study.display.glossary import BY_KIND, explained, spelt_out
from study.report.figures.chart import LAYOUT
from study.report.figures.files import figure_files
from study.report.files import table_files
from study.report.page.leaders import standings
from study.report.page.printout import printout_of
from study.report.page.render import render_page
from study.report.page.study import study_page
from study.report.tables.costs import costs_table
from study.report.tables.notes import ORDER_NOTE
from tests.study.made_up import cell_of, record_of
from trainables.method.registry import ENCODERS, LOSSES

BASE, BETTER, NOISY = [0.050, 0.060, 0.070], [0.0601, 0.0700, 0.0799], [0.075, 0.06, 0.06]
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def study_of(rows, name="study", methods=None, swept=None, row_changes=None, **changes):
    """A study on the dataset `data`, in which each row is a method of its own."""
    record = record_of(rows, "data", swept, **{"title": name} | changes)
    (plan,) = record.plans
    own = [
        row.replace(
            method=(methods or {}).get(row.title, row.title),
            guesses=[],
            **(row_changes or {}).get(row.title, {}),
        )
        for row in plan.rows
    ]
    return replace(record, name=name, plans=[plan.replace(rows=own)])


def page_of(record, figures=None):
    return study_page(record, printout_of(record), table_files(record) | (figures or {}))


def standings_of(*records):
    return standings(entry for record in records for entry in page_of(record).entries)


def test_the_best_row_and_its_runner_up_come_from_any_study():
    first, second = study_of({"A": BASE, "late": [0.9, 0.9, None]}), study_of({"B": BETTER}, "two")
    (standing,) = standings_of(first, second)
    assert (standing.best.title, standing.best.study, standing.second.title) == ("B", "two", "A")
    assert standing.margin == "+0.0100 (+16.7%)"
    assert standing.certainty == "Ahead: 95% interval +0.0098 to +0.0102, over 3 seeds."
    assert standings_of(study_of({"A": BASE, "C": NOISY}))[0].certainty.startswith("Too close")


@pytest.mark.parametrize(
    "other",
    [
        study_of({"B": [0.9]}),  # only one of the three splits
        study_of({"B": BETTER}, data_key="a log that grew"),
        study_of({"B": BETTER}, task="labelled", select_on="recall_at_20"),
    ],
)
def test_rows_that_were_scored_on_other_pairs_are_not_ranked_together(other):
    found = standings_of(study_of({"A": BASE}), other)
    assert [(each.best.title, each.second) for each in found] == [("A", None), ("B", None)]


def test_neither_a_sweep_nor_a_choice_on_test_data_nor_other_training_pairs_make_the_best():
    sweep = study_of({"1": [0.9] * 3}, "sweep", {"1": "A"}, swept="loss.tau")
    on_test = study_of({"C": [0.9] * 3}, protocol="paper")
    noisy = study_of({"D": [0.9] * 3}, row_changes={"D": {"data": {"data.noise": 0.1}}})
    (standing,) = standings_of(study_of({"A": BASE, "B": BETTER}), sweep, on_test, noisy)
    assert (standing.best.title, standing.second.title) == ("B", "A")
    assert standings_of(sweep)[0].best.title == "1"
    assert "chosen on test data" in standings_of(on_test)[0].about


def test_the_runner_up_is_another_method_if_there_is_one():
    rows, methods = {"A": BETTER, "A again": NOISY, "B": BASE}, {"A again": "A"}
    assert standings_of(study_of(rows, methods=methods))[0].second.title == "B"
    del rows["B"]
    assert standings_of(study_of(rows, methods=methods))[0].second.title == "A again"


def test_a_papers_claim_on_its_data_stands_apart_from_the_rest():
    claims = [{"text": "theirs", "beats": {"A": ["B"]}}]
    claims.append({"text": "ours", "beats": {"A": ["B"]}, "added": True})

    def origins(**changes):
        found = printout_of(study_of({"A": BASE, "B": BETTER}, claims=claims, **changes)).claims
        return [each.origin for each in found if each.is_planned]

    assert origins(paper_datasets=["data"]) == ["paper", "own"]
    assert origins(paper_datasets=["another"]) == ["other data", "own"]
    assert origins(paper_datasets=["data"], source="") == ["own", "own"]


def test_no_two_studies_have_one_title():
    titles = [page_of(study_of({"A": BASE}, trials=trials)).title for trials in (0, 5)]
    assert titles == ["study", "study (tuned)"]
    page = render_page([page_of(study_of({"A": BASE}, name, title="Grid")) for name in "ab"])
    assert b"<h3>Grid: a</h3>" in page and b"<h3>Grid: b</h3>" in page


def test_a_figure_of_any_height_is_shown_and_many_slices_are_not():
    png, layout = io.BytesIO(), PngInfo()
    layout.add_text(LAYOUT, '{"panels": [], "legend": []}')
    Image.new("RGB", (4, 20_000)).save(png, "png", pnginfo=layout)
    names = ["importance", *(f"slices-{n}" for n in range(4))]
    files = {
        f"{n}.{end}": b"" if end == "txt" else png.getvalue()
        for n in names
        for end in ("png", "txt")
    }
    page = page_of(study_of({"A": BASE}), files)
    assert [(each.name, each.size) for each in page.search_figures] == [("importance", (4, 20_000))]
    assert b"The 4 plots" in render_page([page])


def test_a_row_that_uses_order_is_marked_everywhere():
    changes = dict.fromkeys("BC", {"uses_order": True})  # noqa: RUF024
    claims = [{"text": "B wins", "beats": {"B": ["A"]}}]
    record = study_of({"A": BASE, "B": BETTER, "C": NOISY}, row_changes=changes, claims=claims)
    files = {name: content.decode() for name, content in table_files(record).items()}
    for name in ("table.md", "table.tex", "paper.tex", "claims.md"):
        text = re.sub(r"[\\{}]", "", files[name])
        assert "B [order]" in text and "A [order]" not in text and ORDER_NOTE in text, name
    for name in ("table.csv", "runs.csv"):
        header, first, *_, last = (line.split(",") for line in files[name].splitlines())
        assert [line[header.index("uses_order")] for line in (first, last)] == ["False", "True"]
    assert costs_table(record).sections[0].rows[1][0] == "B [order]"
    (standing,) = standings_of(record)
    assert (standing.best.title, standing.best_without_order.title) == ("B [order]", "A")


def test_every_built_in_part_is_explained():
    for kind, parts in [("encoders", ENCODERS), ("losses", LOSSES)]:
        assert BY_KIND[kind].keys() == parts.keys(), "see study/display/glossary.toml"
    assert list(explained("LightGCN+++SL@K")) == ["LightGCN++", "SL@K"]
    assert list(explained("LightGCN++")) == ["LightGCN++"]
    assert list(explained("../a+b/mine.py:Mine+BPR")) == ["Mine", "BPR"]
    assert explained("MF+../mine.py:Mine")["Mine"] == "A class of your own, in mine.py."
    assert spelt_out(["pLightGCN-RCL is OK"]) == {"RCL": "The ranking-based contrastive loss"}


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        claims = [{"text": text, "beats": {text: ["base"]}}]
        rows = {text: BETTER, "base": BASE, "failed": [None]}
        record = record_of(rows, text, claims=claims, paper_datasets=[text, text + "2"])
        self.feed(render_page([page_of(replace(record, failures={"failed/0": text}))]).decode())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("text", ["a_b & <i>50%", '"><img src=x>', "{{ 7 * 7 }}"])
def test_names_stay_text_on_the_page_which_links_to_nothing_outside(text):
    page = Parsed(text)
    assert page.tags == Parsed("a plain one").tags and text in page.texts
    assert all(link.startswith(("#", "data:")) for link in page.links)


@pytest.fixture
def page_file(tmp_path):
    """A page with a failed claim, a failed and an unfinished cell, and a figure of four panels."""
    metrics = ["recall_at_5", "recall_at_20", "ndcg_at_5", "ndcg_at_20"]
    record = study_of(
        {"MF-BPR": BETTER, "MF-RCL": BASE, "EASE": [0.9, None, None]},
        methods={"MF-RCL": "MF+RCL", "MF-BPR": "MF+BPR"},
        metrics=metrics,
        figures=[{"kind": "cost"}],
        claims=[{"text": "RCL beats BPR", "beats": {"MF-RCL": ["MF-BPR"]}}],
        paper_datasets=["data", "never-run"],
    )
    for key, cell in record.cells.items():
        scores = dict.fromkeys(metrics, cell.test["recall_at_20"])
        record.cells[key] = cell_of(key, 0, test=scores, timings={"select_seconds": len(key)})
    record = replace(record, failures={"EASE/1": "MemoryError"})
    file = tmp_path / "report.html"
    file.write_bytes(render_page([page_of(record, figure_files(record))]))
    return file, table_files(record)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_newcomer_finds_the_answers_in_a_browser(page_file):
    from playwright.sync_api import expect, sync_playwright

    file, files = page_file
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        for width, height in [(1280, 800), (360, 740)]:
            page.set_viewport_size({"width": width, "height": height})
            page.goto(file.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            expect(page.get_by_text("lacks 2 of 9 runs, of which 1 failed")).to_be_in_viewport()
            expect(page.locator("article")).to_be_in_viewport()
            expect(page.locator("article")).to_contain_text(
                re.compile("MF-BPR.*MF-RCL.*0100", re.S)
            )

            page.locator("article").get_by_role("link", name="MF-RCL").click()
            expect(page.locator(":target")).to_contain_text("ranking-based contrastive loss")
            expect(page.locator(":target")).to_be_in_viewport()
            expect(page.get_by_role("navigation")).to_be_in_viewport()
            page.get_by_role("navigation").get_by_role("link", name="Claims").click()
            expect(page.locator(".verdict.contradicted")).to_be_in_viewport()
            expect(page.get_by_text("RCL beats BPR, on never-run")).to_be_hidden()

            # The figure's letters are 24 pixels high in its file.
            for panel in page.locator(".panels svg").all():
                drawn = int(panel.get_attribute("viewBox").split()[2])
                assert 24 * panel.bounding_box()["width"] / drawn >= 12
            assert page.locator(".panels svg").count() == 4

        for name, link in [("table.tex", "LaTeX"), ("table.csv", "CSV")]:
            with page.expect_download() as download:
                page.get_by_role("link", name=link, exact=True).first.click()
            assert download.value.path().read_bytes() == files[name]
        browser.close()
    assert all(url.startswith(("file:", "data:")) for url in requests)
