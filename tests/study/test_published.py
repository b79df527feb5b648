"""The committed results are what their own cells give."""

import io
import re

import pandas as pd
import pytest

from study.commands.importing import check_source
from study.report.files import table_files
from study.results.folder import Results
from study.results.study_record import studies_in_folder
from tests.support import ROOT

pytestmark = pytest.mark.slow

PUBLISHED = Results(ROOT / "results/published")


@pytest.fixture(scope="module")
def studies():
    return studies_in_folder(PUBLISHED)


@pytest.mark.parametrize(
    "table", sorted(PUBLISHED.root.glob("*/table.md")), ids=lambda file: file.parent.name
)
def test_tables_and_verdicts_are_redrawn_the_same(table, studies):
    files = table_files(studies[table.parent.name])
    for name, content in files.items():
        if name.endswith(".csv"):  # a p-value's last digits follow SciPy's version
            pd.testing.assert_frame_equal(
                pd.read_csv(io.BytesIO(content)),
                pd.read_csv(table.with_name(name)),
                rtol=1e-9,
                atol=0,
            )
        elif not name.endswith(".toml"):
            assert content == table.with_name(name).read_bytes(), name


def test_every_cell_can_be_imported_and_no_file_names_a_machine_path():
    sound, faults = check_source(PUBLISHED)
    assert (len(sound), faults) == (len(PUBLISHED.cell_folders()), [])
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
