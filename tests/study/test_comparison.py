"""The comparison, claims and the page, through the command line."""

import pandas as pd
import pytest

from study import api
from study.results.folder import Results
from study.tracking.store import Store

pytestmark = pytest.mark.slow

OWN = """
methods = ["Popularity", "EASE", "MF-BPR"]
[[claim]]
text = "EASE beats an untrained MF"
beats.ease = ["MF-BPR"]
"""


def test_the_comparison_has_every_row_and_one_page_holds_every_study(quick, cli, results):
    done = quick("comparison", "--set", "loss.slots=2", "--set", "loss.samples=8")
    assert "Left out by the paper" in done.out and "relative to pLightGCN-RCL" in done.out
    runs = pd.read_csv(results / "comparison/runs.csv").groupby("method")
    assert len(runs) == 12 and (runs.seed.nunique() == 2).all()
    assert done.out.count("1 run") == 3
    assert runs.cell.nunique()[["EASE", "ItemKNN", "NNCF"]].tolist() == [1, 1, 2]

    assert cli("weighting", "--inline", "--results", results).status == 0
    page = (results / "report.html").read_bytes()
    assert page.index(b"RCL beats MSCL") < page.index(b"Head recall") < page.index(b"image/webp")
    store = Store(Results.at(results))
    assert store.read_bytes(store.runs["page"]["report.html"], "report.html") == page

    assert "relative to EASE" in cli("report", "--results", results, "--against", "ease").out
    assert cli("report", "--results", results, "--against", "nobody").status == 2


def test_a_users_study_states_its_own_claim(quick, results, tmp_path):
    (tmp_path / "own.toml").write_text(OWN)
    done = quick(
        tmp_path / "own.toml",
        "--datasets",
        "demo",
        "--seeds",
        3,
        "--against",
        "mf+bpr",
        "--set",
        "train.lr=1e-6",
    )
    assert "relative to MF-BPR" in done.out
    (claim,) = pd.read_csv(results / "own/claims.csv").itertuples()
    assert (claim.verdict, claim.seeds, claim.note) == ("holds", 3, "synthetic data")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('["MF-BPR"]\n', '["MF-BRP"]\n', "did you mean MF-BPR"),
        ('beats.ease = ["MF-BPR"]', "", "needs beats, trails, same, rises or falls"),
        ('beats.ease = ["MF-BPR"]', 'rises = "loss.tau"', "not a key of `sweep`"),
        ("beats", 'metric = "auc"\nbeats', "metric for a ranking task"),
        ("methods", 'against = "ESAE"\nmethods', "did you mean EASE"),
    ],
)
def test_a_claim_that_cannot_be_judged_is_refused_before_training(quick, tmp_path, old, new, cause):
    (tmp_path / "own.toml").write_text(new.join(OWN.rsplit(old, 1)))
    assert cause in quick(tmp_path / "own.toml", status=2).err


def test_models_that_take_no_steps_are_searched_too(quick, results, monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})
    quick("search", "--encoders", "EASE,ItemKNN,MF", "--losses", "WSE", "--trials", 3)
    trials = pd.read_csv(results / "search/trials.csv")
    assert len(trials) == 9 and set(trials.state) == {"complete"}
    assert trials["encoder.ridge"].nunique() == trials["encoder.nearest"].nunique() == 3


def test_ngcf_with_rcl_beats_popularity_under_the_stored_settings(results):
    def recall(method, settings=None):
        cell = api.train(method, "demo", settings, validation_only=True, results=results)
        return cell["validation"]["recall_at_20"]

    stored = recall("NGCF-RCL", {"train.epochs": 7})
    assert stored > recall("Popularity")
    assert stored > recall("NGCF-RCL", {"train.epochs": 7, "encoder.keep_lengths": False})
