"""Today's code and stored settings give every published cell the key that it was stored under.

The real datasets are not needed: a stand-in of the same name and size gets the same settings,
and each cell's record has the hash of its data.
"""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

from search_spaces.schema.study import parse_method
from study.datasets import demo
from tests.support import ROOT
from trainables.cell import Cell
from trainables.data import Interactions

pytestmark = pytest.mark.slow

PUBLISHED = ROOT / "results/published"
PLANS = sorted(PUBLISHED.glob("*/plans/*.json"))


def read(file):
    return json.loads(file.read_text())


def name_of(file):
    return f"{file.parents[1].name}-{file.stem}"


OF_BEST = [file for file in PLANS if read(file).get("minutes")]
OF_STUDIES = [file for file in PLANS if file not in OF_BEST]


def stand_in(plan):
    counts = plan["statistics"]
    n_pairs, n_users, n_items = counts["interactions"], 2000, 4000
    codes = np.random.default_rng(0).choice(n_users * n_items, 2 * n_pairs, replace=False)
    positives, negatives = (
        Interactions.from_pairs(*np.divmod(half, n_items), n_users, n_items)
        for half in np.split(codes, 2)
    )
    given_test = plan["split"] == "given"
    return replace(
        demo.generate(30, 40),
        name=plan["dataset"],
        positives=positives,
        user_ids=list(map(str, range(n_users))),
        item_ids=list(map(str, range(n_items))),
        negatives=None if given_test else negatives,
        test=negatives if given_test else None,
        split=plan["split"],
        synthetic=False,
    )


@pytest.fixture(scope="module")
def stand_ins():
    plans = {plan["dataset"]: plan for plan in map(read, OF_STUDIES)}
    return {name: stand_in(plan) for name, plan in plans.items()}


@pytest.fixture
def planned_by(cli, monkeypatch, stand_ins):
    def plan(command):
        plans = []
        monkeypatch.setattr(
            "study.commands.study.load_dataset", lambda name, columns: stand_ins[name]
        )
        monkeypatch.setattr("study.commands.study.dry_run", lambda found, *_: plans.extend(found))
        done = cli(*shlex.split(command)[3:], "--dry-run", "--results", PUBLISHED)
        assert done.status == 0, done.err
        return plans[0]

    return plan


def winning_values(cell):
    if "winner" not in cell:
        return {}
    search = read(PUBLISHED / "searches" / cell["search"] / "search.json")
    return search["trials"][cell["winner"]["trial"]]["values"]


@pytest.mark.parametrize("file", OF_STUDIES, ids=name_of)
def test_a_published_command_plans_its_published_cells(file, planned_by):
    stored = read(file)
    plan = planned_by(f"{stored['command']} --recipe {stored.get('recipe', 'paper')}")
    rows = plan.rows
    assert len(rows) == len(stored["rows"])
    for row, stored_row in zip(rows, stored["rows"], strict=True):
        printed = plan.request.study.printed_figures(stored["dataset"], stored_row["title"])
        assert printed == stored_row["paper"]
        for repeat, cell in zip(row.repeats, stored_row["cells"], strict=True):
            assert repeat.split_seed == cell["split_seed"]
            result = PUBLISHED / "cells" / str(cell["key"]) / "result.json"
            if result.exists():  # a row whose search has not been run has no key
                assert rebuilt_key(repeat, cell, read(result)) == cell["key"], stored_row["title"]


def rebuilt_key(repeat, cell, result):
    if repeat.search is None:
        # The first release gave Popularity a seed. The planner finds such stored cells.
        seed = repeat.seed if result["method"] == "Popularity" else repeat.cell.seed
        return replace(repeat.cell, seed=seed, data_hash=result["data"]).key
    search = read(PUBLISHED / "searches" / cell["search"] / "search.json")
    assert repeat.search.ranges_record() == search["ranges"]
    method = repeat.search.method.with_settings(winning_values(cell))
    return replace(repeat.untuned, method=method, data_hash=result["data"]).key


@pytest.mark.parametrize("file", OF_BEST, ids=name_of)
def test_the_methods_that_best_chose_still_have_their_keys(file, split):
    for row in read(file)["rows"]:
        (cell,) = row["cells"]
        result = read(PUBLISHED / "cells" / cell["key"] / "result.json")
        method = parse_method(row["method"]).with_settings(result["settings"])
        assert replace(Cell.of(method, split), data_hash=result["data"]).key == cell["key"]


def test_every_published_cell_belongs_to_a_plan():
    plans = [each for plan in map(read, PLANS) for each in (plan, *plan.get("earlier", []))]
    planned = {cell["key"] for plan in plans for row in plan["rows"] for cell in row["cells"]}
    assert {folder.name for folder in PUBLISHED.glob("cells/*")} <= planned
