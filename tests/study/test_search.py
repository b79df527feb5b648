import json
import shutil

import numpy as np
import pandas as pd
import pytest

from search_spaces.schema.ranges import Range
from study.search.journal import Journal
from tests.support import PARTS, mlflow_runs, snapshot, write_lists
from trainables.data import Interactions

pytestmark = pytest.mark.slow

SEARCH = ("search", "--encoders", "pLightGCN", "--losses", "RCL", "--seeds", 1)
LONGER = ("--set", "train.epochs=8", "--set", "train.batch_size=16", "--set", "encoder.dim=8")


@pytest.fixture(autouse=True)
def no_pictures(request, monkeypatch):
    """Drawing takes longer than these searches do."""
    if "plots" not in request.node.name:
        monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


def trials_of(results, study="search"):
    return pd.read_csv(results / study / "trials.csv")


def space_file(folder, text):
    (folder / "space.toml").write_text(f"[ranges]\n{text}\n")
    return folder / "space.toml"


def test_a_search_starts_from_the_defaults_prunes_and_runs_its_winner_and_plots(quick, results):
    done = quick(*SEARCH, *LONGER, "--trials", 8, "--seeds", 2)
    trials = trials_of(results)
    assert list(trials.columns[:5]) == ["dataset", "method", "trial", "state", "value"]
    assert trials.loc[0, ["loss.tau", "loss.gamma", "train.lr"]].tolist() == [1, 3, 0.01]
    assert set(trials.state) == {"complete", "pruned"}
    assert (
        len(list(results.glob("selections/*/result.json"))) == sum(trials.state == "complete") + 1
    )
    assert not list(results.rglob("checkpoint.pt"))

    best = trials.loc[trials[trials.state == "complete"].value.idxmax()]
    assert f"trial {best.trial} won" in done.out
    runs = pd.read_csv(results / "search/runs.csv").set_index(["metric", "seed"])
    assert runs.validation["recall_at_20", 0] == best.value
    for name in ("history", "importance", "slices-tiny-pLightGCN-RCL"):
        assert {file.suffix for file in results.glob(f"search/{name}.*")} == {
            ".png",
            ".pdf",
            ".csv",
            ".txt",
            ".tex",
        }

    (parent,) = mlflow_runs(results, "search")
    children = mlflow_runs(results, "trial")
    assert [run.data.tags["mlflow.parentRunId"] for run in children] == [parent.info.run_id] * 8


def test_the_winners_file_is_a_study_of_the_same_cells(quick, cli, results, tiny):
    quick("search", "--encoders", "wLightGCN", "--losses", f"{PARTS}:Hinge,PCL", "--trials", 3)
    winners = results / "search" / "winners-tiny-split0.toml"
    done = cli(winners, "--datasets", tiny, "--seeds", 2, "--results", results, "--dry-run")
    assert "0 to do, 4 done" in done.err


def test_stopped_after_3_of_8_then_raised_to_12_repeats_nothing(quick, results, monkeypatch):
    prune = Journal.prune

    def die_in_the_fourth(journal, number, scores):
        if number == 3 and scores:
            raise KeyboardInterrupt
        return prune(journal, number, scores)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "prune", die_in_the_fourth)
        quick(*SEARCH, "--trials", 8, status=130)
    (journal,) = results.glob("searches/*/journal.log")
    journal.write_bytes(journal.read_bytes() + b'{"op_code":5,"worker_id":"cut sh')

    assert "5 trials to run" in quick(*SEARCH, "--trials", 8).err
    eight = trials_of(results)
    assert "4 trials to run" in quick(*SEARCH, "--trials", 12).err
    twelve = trials_of(results)
    assert (len(eight), twelve.trial.tolist()) == (8, list(range(12)))
    assert twelve[:8].equals(eight) and twelve["loss.tau"].is_unique
    assert len(mlflow_runs(results, "trial")) == 12

    quick(*SEARCH, "--trials", 8)
    assert trials_of(results).equals(eight)


def test_noise_for_the_test_split_changes_neither_trials_nor_winner(
    quick, results, split, tmp_path, empty_store
):
    rng, shape = np.random.default_rng(0), (split.test.n_users, split.test.n_items + 9)
    noise = Interactions.from_pairs(*(rng.integers(n, size=200) for n in shape), *shape)
    noisy = write_lists(tmp_path / "noisy" / "tiny", split.all_training.interactions, noise)
    other = tmp_path / "other"
    shutil.copytree(results, other)
    quick(*SEARCH, "--trials", 13)
    quick(*SEARCH, "--trials", 13, "--datasets", noisy, "--results", other)
    for name, same in [
        ("trials.csv", True),
        ("winners-tiny-split0.toml", True),
        ("runs.csv", False),
    ]:
        assert (
            (results / "search" / name).read_text() == (other / "search" / name).read_text()
        ) == same


def test_a_trial_that_diverges_fails_and_never_wins(quick, results, tmp_path):
    space = space_file(tmp_path, '"train.lr" = { choices = [1e38, 0.01, 0.02] }')
    done = quick("search", "--encoders", "MF", "--losses", "BPR", "--space", space, "--trials", 9)
    trials = trials_of(results).set_index("train.lr")
    assert trials.state.to_dict() == {1e38: "failed", 0.01: "complete", 0.02: "complete"}
    assert "Diverged" in trials.note[1e38] and "1e+38" not in done.out


def test_a_search_whose_trials_all_fail_leaves_a_gap(quick):
    done = quick(
        "search", "--encoders", f"{PARTS}:NotANumber", "--losses", "BPR", "--trials", 2, status=1
    )
    assert "none of its trials completed" in done.out


def test_a_default_outside_the_range_is_still_the_first_trial(quick, results, tmp_path):
    space = space_file(
        tmp_path, "loss.tau = { low = 0.1, high = 0.5 }\nloss.gamma = { choices = [1, 2] }"
    )
    quick(*SEARCH, "--space", space, "--trials", 3)
    trials = trials_of(results)
    assert trials.loc[0, ["loss.tau", "loss.gamma"]].tolist() == [1, 3]
    assert trials["loss.tau"][1:].between(0.1, 0.5).all()


def test_tuned_rows_stay_seven_different_methods(quick, results):
    done = quick("ablation", "--tune", 5, "--seeds", 1)
    assert "each row had a budget of 5 trials" in done.out and not (results / "ablation").exists()
    assert trials_of(results, "ablation-tuned").groupby("method").size().tolist() == [5] * 7
    runs = pd.read_csv(results / "ablation-tuned/runs.csv").drop_duplicates("method")
    assert len(runs) == 7
    for label, key in zip(runs.method, runs.cell, strict=True):
        settings = json.loads((results / "cells" / key / "result.json").read_text())["settings"]
        encoder, loss = label.split("-")
        assert settings["encoder.layer_weights"] == {"L": "mean", "p": "learned"}[encoder[0]]
        assert (settings.get("loss.gamma", 0) > 0) == (loss in ("WCL", "RCL"))
        assert (settings.get("loss.lambda", 0) > 0) == (loss in ("PCL", "RCL"))


def test_a_winner_is_tested_only_on_the_split_that_it_was_chosen_on(quick, results):
    pair = ("--encoders", "MF", "--losses", "CL", "--datasets", "demo", "--set", "train.epochs=1")
    quick("grid", *pair, "--tune", 1)
    quick("search", *pair, "--trials", 1)
    for study, splits in [("grid-tuned", [0, 1]), ("search", [0, 0])]:
        (row,) = json.loads((results / study / "plans/demo.json").read_text())["rows"]
        assert [cell["split_seed"] for cell in row["cells"]] == splits
        assert len({cell["search"] for cell in row["cells"]}) == len(set(splits))


def test_set_keys_are_not_searched_and_the_papers_grid_is_selectable(quick, results):
    quick(*SEARCH, "--space", "paper", "--trials", 4, "--set", "train.lr=0.003")
    trials = trials_of(results)
    assert "train.lr" not in trials and set(trials["loss.tau"]) <= {0.1, 0.2, 0.5, 1.0}


@pytest.mark.parametrize(
    ("span", "inside", "edges"),
    [
        (Range(low=0.01, high=1, log=True), [0.02, 0.7], [0.011, 0.9, 5]),
        (Range(low=1, high=4), [2, 3], [1, 4]),
        (Range(choices=[1, 8, 32]), [8], [1, 32]),
        (Range(choices=["a", "b"]), ["a", "b"], []),
    ],
)
def test_a_value_at_the_edge_of_its_range_is_flagged(span, inside, edges):
    assert [value for value in inside + edges if span.at_edge(value)] == edges


@pytest.mark.parametrize(
    ("line", "flags", "cause"),
    [
        ("loss.tau = { low = 1, high = 0.1 }", [], "the range is empty"),
        ("loss.tau = { low = 1, high = 1 }", [], "the range is empty"),
        ("loss.tau = { choices = [] }", [], "choices is empty"),
        ("loss.tau = { low = 0, high = 1, log = true }", [], "above 0"),
        ("loss.tau = { low = -1, high = 1 }", [], "loss.tau = -1"),
        ("encoder.layers = { low = 0.5, high = 3 }", [], "encoder.layers = 0.5"),
        ("loss.negatives = { low = 1, high = 3 }", [], "unknown key"),
        ('encoder.layer_weights = { choices = ["mean"] }', [], "nothing to search"),
        ("", [], "at least 1 item"),
        ("loss.tau = { low = 0.1, high = 1 }", ["--protocol", "paper"], "refuses --protocol paper"),
        ("loss.tau = { low = 0.1, high = 1 }", ["--trials", 0], "--trials"),
    ],
)
def test_a_bad_search_is_refused_in_one_line(quick, results, tmp_path, line, flags, cause):
    before = snapshot(results)
    done = quick(*SEARCH, "--space", space_file(tmp_path, line), *flags, status=2)
    assert cause in done.err and len(done.err.splitlines()) == 1
    assert snapshot(results) == before


def test_a_trial_that_the_machine_failed_is_tried_again(quick, results, tmp_path, monkeypatch):
    words = ["search", "--encoders", "MF", "--losses", f"{PARTS}:Flaky", "--trials", 2]
    monkeypatch.setenv("NO_MEMORY", "1")
    quick(*words, status=1)
    monkeypatch.delenv("NO_MEMORY")
    assert "2 trials to run" in quick(*words).err


def test_a_setting_that_may_be_none_can_be_searched(quick, results, tmp_path):
    space = space_file(tmp_path, "loss.floor = { low = 0, high = 1 }")
    quick(
        "search",
        "--encoders",
        "MF",
        "--losses",
        f"{PARTS}:Unusual",
        "--space",
        space,
        "--trials",
        3,
    )
    assert trials_of(results)["loss.floor"].isna().tolist() == [True, False, False]
