"""The committed results are what their own cells give."""

import io
import re

import pandas as pd
import pytest

from study.commands.importing import check_source
from study.report import _claims, _tables
from study.results.folder import Results
from study.tracking.studies import StudyRecord
from tests.support import ROOT
from trainables.storage.files import read_json

PUBLISHED = Results(ROOT / "results/published")


def stored(pattern):
    return {file.parent.name: read_json(file) for file in PUBLISHED.root.glob(pattern)}


@pytest.fixture(scope="module")
def cells():
    return stored("cells/*/result.json")


@pytest.mark.parametrize(
    "table", sorted(PUBLISHED.root.glob("*/table.md")), ids=lambda file: file.parent.name
)
def test_tables_and_verdicts_are_redrawn_the_same(table, cells):
    plans = [read_json(file) for file in sorted(table.parent.glob("plans/*.json"))]
    record = StudyRecord(table.parent.name, plans, cells, {}, stored("searches/*/search.json"))
    for name, content in (_tables(record) | _claims(record)).items():
        if name.endswith(".csv"):  # a p-value's last digits follow SciPy's version
            pd.testing.assert_frame_equal(
                pd.read_csv(io.BytesIO(content)),
                pd.read_csv(table.with_name(name)),
                rtol=1e-9,
                atol=0,
            )
        else:
            assert content == table.with_name(name).read_bytes(), name


def test_every_cell_can_be_imported_and_no_file_names_a_machine_path(cells):
    sound, faults = check_source(PUBLISHED)
    assert (len(sound), faults) == (len(cells), [])
    for pattern in ("*/plans/*", "cells/*/*.json", "searches/*/*", "*/*.toml", "*/*.md"):
        for file in PUBLISHED.root.glob(pattern):
            assert not re.search(r"[\s\"'](/\w+){2}", file.read_text()), file


def test_the_readme_quotes_the_published_ablation():
    table = pd.read_csv(PUBLISHED.root / "ablation/table.csv").query("dataset == 'yelp2018'")
    readme = (ROOT / "README.md").read_text()
    assert table.method.nunique() == 7
    for method, metrics in table.groupby("method"):
        figures = [f"{value:.4f}" for value in metrics[["mean", "paper"]].to_numpy().ravel()]
        assert f"| {' | '.join([method, *figures])} |" in readme


def test_the_page_shows_every_figure():
    page = (PUBLISHED.root / "report.html").read_text()
    shown = set(re.findall(r'<img alt="([^"]+)"', page))
    assert shown == {f"{file.parent.name}: {file.name}" for file in PUBLISHED.root.glob("*/*.png")}
