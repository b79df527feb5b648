"""The leaderboard's rows, and the settings that each recipe gives them."""

from dataclasses import replace

import pytest

from search_spaces.schema.papers import read_paper
from search_spaces.schema.settings import DataCase, stored_rules
from search_spaces.schema.study import parse_method
from study.datasets import demo
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.requests import requests_for
from study.planning.settings import configure
from trainables.method.registry import ENCODERS, LOSSES

(REQUEST,) = requests_for("leaderboard", [], [], Options(seeds=1))
ROWS = {row.label: row for row in REQUEST.rows}


def configured(label, dataset, pairs, recipe):
    case = DataCase(frozenset([dataset]), "ranking", pairs)
    rules = [rule for rule in stored_rules(dataset, recipe) if rule.fits_data(case)]
    return configure(ROWS[label], rules, case, None)


def test_it_has_every_part_that_ranks_without_a_knowledge_graph_but_the_ablations():
    used = {part.name for row in ROWS.values() for part in row.definition.parts.values()}
    wanted = {name for name, part in ENCODERS.items() if not part.cls.needs_graph} | set(LOSSES)
    ablations, not_from_pairs = (
        {"wLightGCN", "CE", "CL", "WCL", "PCL"},
        {"RecentPopularity", "Blend"},
    )
    assert wanted - used == ablations | not_from_pairs


def test_every_printed_figure_stands_beside_a_row():
    assert {row for rows in read_paper("methods").values() for row in rows} <= set(ROWS)
    assert REQUEST.study.printed_figures("gowalla", "ChebyCF")["recall_at_20"] == 0.1941


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("LightGCN++-BPR", ("LightGCN++", "BPR")),
        ("lightgcn+++SL@K", ("lightgcn++", "SL@K")),
        ("LightGCN+BPR", ("LightGCN", "BPR")),
        ("GF-CF", ("GF-CF", None)),
    ],
)
def test_a_name_may_hold_the_signs_that_join_its_parts(name, parts):
    method = parse_method(name)
    assert (method.encoder, method.loss) == parts and parse_method(method.reference) == method


def test_the_paper_recipe_trains_as_the_authors_did():
    found = configured("XSimGCL", "yelp2018", 1_200_000, "paper")
    keys = ["train.batch_size", "train.lr", "train.schedule", "loss.negatives", "encoder.noise"]
    assert [found.method.settings()[key] for key in keys] == [2048, 1e-3, "constant", 1, 0.2]
    assert not found.notes and not found.guesses


@pytest.mark.parametrize("pairs", [50_000, 1_200_000])
@pytest.mark.parametrize("label", ["SGL", "NCL", "LightGCL"])
def test_a_row_says_so_exactly_when_it_samples_a_sum_over_all_nodes(label, pairs):
    for recipe in ("paper", "fast"):
        found = configured(label, "yelp2018", pairs, recipe)
        samples = found.method.settings()["encoder.sampled_nodes"] > 0
        assert samples == any("sample" in note for note in found.notes) == (recipe == "fast")


def test_item_knn_has_cosines_under_the_fast_recipe_and_bars_setting_under_the_papers():
    fast, paper = (configured("ItemKNN", "yelp2018", 10**6, recipe) for recipe in ("fast", "paper"))
    assert fast.method.effective_settings()["encoder.similarity"] == "cosine" and not fast.notes
    assert paper.method.effective_settings() == {"encoder.nearest": 150}


@pytest.mark.slow
def test_every_row_can_be_tuned_with_the_same_budget():
    (request,) = requests_for("leaderboard", [], [], Options(seeds=1, trials=3))
    plan = Planner(replace(demo.generate(30, 40), name="mine")).plan(request)
    assert [row.row.label for row in plan.rows if not row.repeats[0].search] == ["Popularity"]
