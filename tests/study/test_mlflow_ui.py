"""The `ui` command on a folder that has lost its store, and MLflow's page in a browser."""

import os
import re
import shutil
import signal

import httpx
import pytest

from tests.servers import kill_tree
from tests.study.test_page import OFFLINE
from tests.support import start

pytestmark = pytest.mark.slow


def test_in_a_fresh_clone_it_points_to_the_published_results(cli, tmp_path):
    (tmp_path / "published").mkdir()
    done = cli("ui", "--results", tmp_path)
    assert done.status == 2 and f"--results {tmp_path}/published" in done.err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_newcomer_gets_from_the_printed_address_to_scores_and_a_winner(quick, results):
    quick("search", "--encoders", "MF", "--losses", "BPR", "--trials", 3, "--seeds", 1)
    without_store = shutil.ignore_patterns("mlflow.db", "artifacts")
    copy = shutil.copytree(results, results.with_name("copy"), ignore=without_store)
    ui = start("ui", "--results", copy, "--port", 0)
    try:
        assert "Copying" in ui.stderr.readline()
        address = next(found[0] for line in ui.stderr if (found := re.search(r"http[^;]+", line)))
        browse(address)
        stranger = httpx.get(address, headers={"Host": "example.com"}, trust_env=False)
        assert stranger.status_code == 403
        assert any("Every study's tables and figures" in line for line in ui.stderr)
        os.killpg(ui.pid, signal.SIGINT)
        assert ui.communicate(timeout=60) == ("", "") and ui.returncode == 0
    finally:
        kill_tree(ui)
    stored = {file.name: file.read_bytes() for file in copy.glob("artifacts/*/artifacts/*.*")}
    for file in (results / "search/table.md", results / "report.html"):
        assert stored[file.name] == file.read_bytes()


def browse(address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, outside = browser.new_page(viewport={"width": 1500, "height": 900}), []
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(address), lambda route: outside.append(route))
        for visit in (lambda: page.goto(address), page.reload):
            visit()
            page.get_by_role("columnheader", name="ndcg_at_20").first.wait_for()
        page.get_by_role("link", name="search MF-BPR split 0").click()
        page.get_by_text(re.compile(r"Trial \d is the best of 3")).wait_for()
        page.goto(address + page.get_by_text("Charts of them").get_attribute("href"))
        page.get_by_role("link", name="02 MF-BPR split 0").wait_for()
        page.locator(".parcoords .dimension", has_text="train.lr").first.wait_for()
        browser.close()
    assert not outside
