"""No finished row is forgotten, and rows are compared only where they can be."""

import json
import shutil
import tomllib

import pandas as pd
import pytest

from study import api
from tests.support import write_log
from trainables.storage.folder import Folder

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


@pytest.fixture
def shop(tmp_path):
    return write_log(tmp_path / "shop/log.csv", seed=0)


@pytest.fixture
def music(tmp_path):
    return write_log(tmp_path / "music/log.csv", seed=1, users=50)


@pytest.fixture
def run(cli, results):
    def run(*words, status=0):
        inline = ["--inline"] if words[0] in ("grid", "search") else []
        done = cli(words[0], "--results", results, *inline, *words[1:])
        assert done.status == status, done.err
        return done

    return run


def methods_in(results, *studies):
    return set(api.scores(*studies, results=results).method)


def test_a_second_grid_keeps_the_rows_of_the_first(run, shop, results):
    run("grid", "--encoders", "EASE,ItemKNN", "--datasets", shop)
    run("grid", "--encoders", "Popularity", "--datasets", shop)
    assert not run("recommend", "--datasets", shop).err.startswith("Popularity")
    assert run("recommend", "--datasets", shop, "--method", "EASE").err.startswith("EASE")
    assert methods_in(results) == {"EASE", "ItemKNN", "Popularity"}
    assert all("EASE" in (results / name).read_text() for name in ("grid/table.md", "report.html"))

    run("grid", "--encoders", "Popularity,ItemKNN,EASE", "--datasets", shop)
    assert len(api.scores(results=results)) == 3 * 3 * 2  # each cell once


def test_a_row_run_again_with_other_settings_keeps_both_scores_apart(run, shop, results):
    good = api.run(["EASE"], shop, {"encoder.ridge": 20}, inline=True, results=results)
    bad = api.run(["EASE"], shop, {"encoder.ridge": 1e-3}, inline=True, results=results)
    assert len(bad) == len(good) and set(bad.cell).isdisjoint(good.cell)
    assert methods_in(results) == {"EASE", "EASE [earlier 1]"}
    best = good.query("metric == 'recall_at_20'").validation.mean()
    assert f"{best:.4f}" in run("recommend", "--datasets", shop).err


def test_a_second_search_keeps_the_trials_and_the_winner_of_the_first(run, shop, results):
    run("search", "--encoders", "EASE", "--trials", 3, "--datasets", shop)
    run("search", "--encoders", "ItemKNN", "--trials", 2, "--datasets", shop)
    trials = pd.read_csv(results / "search/trials.csv")
    assert trials.groupby("method").size().to_dict() == {"EASE": 3, "ItemKNN": 2}
    winners = tomllib.loads((results / "search/winners-log-split0.toml").read_text())
    assert {entry["label"] for entry in winners["methods"]} == {"EASE", "ItemKNN"}


def test_name_gives_a_grid_or_a_search_its_own_folder(run, shop, results):
    run("grid", "--encoders", "EASE", "--datasets", shop, "--name", "first")
    run("search", "--encoders", "ItemKNN", "--trials", 1, "--datasets", shop, "--name", "second")
    assert (methods_in(results, "first"), methods_in(results, "second")) == ({"EASE"}, {"ItemKNN"})
    assert not (results / "grid").exists() and not (results / "search").exists()


def test_two_logs_with_one_file_name_stay_two_and_each_may_grow(run, shop, music, results):
    run("grid", "--encoders", "Popularity", "--datasets", shop)
    assert "no method that finished" in run("recommend", "--datasets", music, status=2).err
    run("grid", "--encoders", "EASE", "--datasets", music)
    scores = api.scores(results=results)
    assert set(zip(scores.dataset, scores.method, strict=True)) == {
        ("log", "Popularity"),
        ("log-2", "EASE"),
    }
    for log, method in [(shop, "Popularity"), (music, "EASE")]:
        log.write_text(log.read_text() + "late,i2\n")
        err = run("recommend", "--datasets", log).err
        assert err.startswith(method) and "has changed since then" in err
    assert len(list(results.glob("recommendations/*.csv"))) == 2

    run("grid", "--encoders", "ItemKNN", "--datasets", f"{music},{shop}")
    assert {file.stem for file in results.glob("grid/plans/*")} == {"log", "log-2"}
    assert methods_in(results) == {"Popularity", "EASE", "ItemKNN"}


def test_scores_on_different_splits_are_never_compared(run, shop):
    run("grid", "--encoders", "ItemKNN", "--datasets", shop)
    elsewhere = ["--seeds", 1, "--set", "data.split_seed=3", "--tune", 1]
    run("grid", "--encoders", "EASE", "--datasets", shop, *elsewhere)
    assert "scored on other splits: EASE" in run("recommend", "--datasets", shop, status=2).err
    assert run("recommend", "--datasets", shop, "--method", "EASE").err.startswith("EASE")

    remedy = ["--set", "data.split_seed=0", "--tune", 1]
    run("grid", "--encoders", "EASE", "--datasets", shop, *remedy)
    assert "not compared" not in run("recommend", "--datasets", shop).err


def test_recommend_chooses_only_on_validation_that_resembles_the_test(run, shop):
    described = shop.with_name("ordered.toml")
    described.write_text('log = "log.csv"\nordered = true\nsplit = "latest"')
    data = ["--datasets", described]
    run("grid", "--encoders", "EASE,ItemKNN", *data, "--recipe", "paper")
    assert "--set data.validation=latest" in run("recommend", *data, status=2).err
    assert run("recommend", *data, "--method", "EASE").err.startswith("EASE")

    run("grid", "--encoders", "Popularity", *data)
    assert "validated unlike the test: EASE, ItemKNN" in run("recommend", *data, status=2).err
    run("grid", "--encoders", "EASE", *data)
    err = run("recommend", *data).err
    assert err.startswith("EASE") and "validated unlike the test: ItemKNN" in err


def test_a_row_on_another_split_is_not_hidden_by_one_of_the_same_name(run, shop):
    words = ["grid", "--encoders", "EASE", "--datasets", shop, "--seeds", 1]
    run(*words, "--set", "encoder.ridge=1e-3")
    run(*words, "--set", "data.split_seed=3")
    assert "scored on other splits" in run("recommend", "--datasets", shop, status=2).err


def test_a_grid_on_a_grown_log_does_not_hide_the_rows_before_it(run, shop):
    run("grid", "--encoders", "EASE", "--datasets", shop, "--seeds", 1)
    shop.write_text(shop.read_text() + "late,i2\n")
    run("grid", "--encoders", "Popularity", "--datasets", shop, "--seeds", 1)
    assert "another version of log: EASE" in run("recommend", "--datasets", shop, status=2).err


def test_a_plan_of_the_first_release_is_not_taken_for_a_larger_file(run, shop, tmp_path, results):
    run("grid", "--encoders", "EASE", "--datasets", shop, "--seeds", 1)
    plan = json.loads((results / "grid/plans/log.json").read_text())
    del plan["data_sample"]
    (results / "grid/plans/log.json").write_text(json.dumps(plan))
    other = write_log(tmp_path / "other/log.csv", seed=2, users=80)
    run("recommend", "--datasets", other, status=2)
    shop.write_text(shop.read_text() + "late,i2\n")
    assert run("recommend", "--datasets", shop).err.startswith("EASE")


def test_an_interrupted_search_is_reported(run, shop, results, monkeypatch):
    finish, ended = Folder.finish, []

    def interrupt_the_third(folder, result):
        if len(ended) == 2:
            raise KeyboardInterrupt
        ended.append(finish(folder, result))

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "finish", interrupt_the_third)
        run("search", "--encoders", "EASE", "--trials", 4, "--datasets", shop, status=130)
    run("report")
    assert pd.read_csv(results / "search/trials.csv").state.tolist().count("complete") == 2


def test_import_brings_select_stages_and_rows(run, shop, music, results, tmp_path):
    other = shutil.copytree(results, tmp_path / "other")
    words = ["grid", "--encoders", "EASE,MF", "--losses", "BPR", "--set", "train.epochs=2"]
    run(*words, "--datasets", music, "--validation-only", "--seeds", 1, "--results", other)
    run("grid", "--encoders", "Popularity", "--datasets", shop, "--validation-only")
    run("import", other)
    assert run("recommend", "--datasets", music).err.startswith("EASE")
    assert run("recommend", "--datasets", shop).err.startswith("Popularity")

    run(*words, "--datasets", music, "--seeds", 1)
    histories = [
        json.loads(file.read_text())["history"] for file in results.glob("cells/*/result.json")
    ]
    theirs, ours = filter(None, histories)
    assert ours == theirs  # timestamps too, so the select stage was not trained again


def test_a_users_file_with_items_is_not_read_in_silence(run, shop, tmp_path):
    run("grid", "--encoders", "EASE", "--datasets", shop)
    (tmp_path / "new.csv").write_text("user,item\nnew,i116\nnew,i112\n")
    done = run("recommend", "--datasets", shop, "--users", tmp_path / "new.csv", status=2)
    assert "item" in done.err and len(done.err.splitlines()) == 1


def test_a_model_without_randomness_runs_once_on_a_given_split(quick):
    words = ["grid", "--encoders", "Popularity,MF", "--losses", "BPR", "--only", "Popularity"]
    assert "1 cells to train" in quick(*words, "--seeds", 3).err
