"""The committed results are what their own cells give."""

import re
import subprocess

import pytest

from benchmarks.quoted_tables import filled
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


@pytest.mark.parametrize("name", [folder.parent.name for folder in PUBLISHED.plan_folders()])
def test_tables_and_verdicts_are_redrawn_the_same(name, studies):
    redrawn = {key: text for key, text in table_files(studies[name]).items() if key.endswith(".md")}
    assert redrawn == {file.name: file.read_bytes() for file in PUBLISHED.root.glob(f"{name}/*.md")}


def test_every_cell_can_be_imported_and_no_file_names_a_machine_path_or_a_dirty_commit():
    sound, faults = check_source(PUBLISHED)
    assert set(PUBLISHED.cell_folders()) <= set(sound) and not faults
    for pattern in ("**/*.json", "searches/*/*", "*/*.toml", "*/*.md"):
        for file in PUBLISHED.root.glob(pattern):
            if not {"artifacts", ".drawn"} & set(file.parts):
                assert not re.search(r"[\s\"'](/\w+){2}|-dirty", file.read_text()), file


@pytest.mark.parametrize("name", ["README.md", "docs/findings.md"])
def test_the_quoted_tables_are_those_of_the_cells(name, studies):
    page = (ROOT / name).read_text()
    assert filled(page, studies) == page
    assert filled(page.replace("| 0.0", "| 0.9"), studies) == page  # no score is typed by hand


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_only_the_evidence_the_tables_and_the_figures_of_the_docs_are_committed():
    command = ["git", "ls-files", "results/published"]
    committed = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    docs = "".join(file.read_text() for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    linked = set(re.findall(r"results/published/[\w./-]+\.\w+", docs))
    assert linked <= committed
    others = {name for name in committed - linked if not name.endswith((".json", ".log", ".md"))}
    assert others <= {"results/published/report.html"}
    assert sum((ROOT / name).stat().st_size for name in committed) < 15e6


def test_the_page_is_small_enough_to_mail():
    assert (PUBLISHED.root / "report.html").stat().st_size <= 3e6
