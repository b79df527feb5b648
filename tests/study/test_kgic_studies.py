from dataclasses import replace

import pandas as pd
import pytest

from search_spaces.built_in import study_names
from study.datasets import demo
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.requests import requests_for

pytestmark = pytest.mark.slow

SMALL = ["--datasets", "demo", "--seeds", 1, "--set", "train.epochs=1", "--set", "encoder.dim=8"]
PAIR = ["grid", "--encoders", "kgic", "--losses", "bpr,rcl"]


@pytest.fixture(autouse=True)
def small_demo(monkeypatch):
    dataset = demo.generate(30, 40)
    monkeypatch.setattr(demo, "generate", lambda: dataset)


def test_every_kgic_study_runs_on_the_demo(quick, results, tmp_path):
    names = [name for name in study_names() if name.startswith("kgic-")]
    (tmp_path / "all.toml").write_text(f"include = {names}")
    quick(tmp_path / "all.toml", *SMALL)
    assert {f"{file.parent.name}/{file.stem}" for file in results.glob("*/*.png")} == {
        "kgic-comparison/recall",
        "kgic-ablation/rows",
        "kgic-depth/line-depth",
        "kgic-alpha/line-alpha",
        "kgic-tau/line-tau",
        "kgic-embeddings/ring",
        "kgic-embeddings/angles",
    }
    runs = pd.read_csv(results / "kgic-comparison/runs.csv")
    assert runs.method.nunique() == 12 and set(runs.metric) == {"auc", "f1", "f1_fixed"}
    assert set(pd.read_csv(results / "kgic-comparison/recall.csv").x) == {5, 10, 20, 50, 100}
    assert (
        pd.read_csv(results / "kgic-embeddings/ring.csv").panel.str.contains("uniformity -").all()
    )


@pytest.mark.parametrize(
    ("flags", "folder", "column"),
    [
        ([], "grid", "AUC"),
        (["--task", "ranking"], "grid", "NDCG@20"),
        (["--protocol", "paper"], "grid-paper", "AUC"),
        (["--validation-only", "--set", "train.negative_rows=fixed"], "grid-validation", "AUC"),
    ],
)
def test_kgic_joins_both_papers_losses_under_each_protocol(quick, results, flags, folder, column):
    assert column in quick(*PAIR, *SMALL, *flags).out
    assert pd.read_csv(results / folder / "table.csv")["mean"].notna().all()


def test_a_graph_model_is_searched_on_validation_auc(quick, results, monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})
    done = quick("search", "--encoders", "KGIC,KGCN", "--losses", "CE", "--trials", 3, *SMALL)
    assert "won with validation AUC" in done.out
    trials = pd.read_csv(results / "search/trials.csv")
    assert {"encoder.alpha", "encoder.lambda1", "encoder.neighbours"} <= set(trials)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (PAIR, "KGIC-BPR needs a knowledge graph, and tiny has none"),
        (["ablation", "--task", "labelled"], "no label-0 rows"),
        (["ablation", "--set", "train.negative_rows=fixed"], "needs the labelled task"),
        (
            ["kgic-tau", "--datasets", "demo", "--sweep", "train.negative_rows=fresh,fixed"],
            "the same for all",
        ),
        (["grid", "--encoders", "KGCN", "--losses", "RCL"], "needs vectors"),
    ],
)
def test_what_cannot_work_is_refused_while_planning(quick, words, cause):
    done = quick(*words, status=2)
    assert cause in done.err and len(done.err.splitlines()) == 1


def test_fixed_negatives_can_be_planned_and_tuned_for_the_whole_comparison():
    options = Options(seeds=1, trials=2, settings={"train.negative_rows": "fixed"})
    (request,) = requests_for("kgic-comparison", [], [], options)
    plan = Planner(demo.generate()).plan(request)
    searches = [row.repeats[0].search for row in plan.rows[1:]]
    assert len(searches) == 11 and not any("loss.negatives" in each.ranges for each in searches)


@pytest.mark.parametrize("dataset", ["lastfm", "book-crossing", "ml-1m"])
def test_kgic_has_the_papers_penalty_wherever_none_was_chosen_on_validation(dataset):
    options = Options(seeds=1, task="ranking", recipe="paper")
    (request,) = requests_for("grid", ["KGIC"], ["BPR", "CE", "RCL"], options)
    for row in Planner(replace(demo.generate(), name=dataset)).plan(request).rows:
        assert row.repeats[0].cell.method.settings()["train.penalty"] == "decay"
