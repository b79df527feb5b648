"""`best`: its choice, its budget, and going on after a stop."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from search_spaces.schema.ranges import Range
from search_spaces.schema.space import class_ranges
from study import api
from study.best.entrants import Entrant
from study.best.finished import Finished, winner
from study.best.lane import Lane
from study.best.race import Race
from study.results.best import choose
from study.results.folder import Results
from study.results.plans import read_plans
from study.search.journal import Journal
from study.search.search import Search
from study.serving import load_model
from tests.study.timed import timed_log
from tests.support import PARTS, start
from trainables.cell import Cell
from trainables.cell.select import Selection
from trainables.data import Interactions
from trainables.host.device import CPU
from trainables.method import Method
from trainables.training.trainer import Trainer
from trainables.worker.job import Job

FEW = """
task = "ranking"
methods = ["Popularity", "RecentPopularity", "ItemKNN", "EASE"]
"""
SECONDS_A_JOB, SECONDS_TO_REPORT = 3, 5
DISPLAY = {"label": "a", "dataset": "b", "synthetic": True, "split_seed": 0}


@pytest.fixture(scope="module")
def dataset():
    return api.load(timed_log(300), "log")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Four quick methods, on a machine where each job takes the same time."""
    state = SimpleNamespace(jobs=[], seconds=0, stop_at=None)
    run = Job.run

    def timed(job, data, *arguments):
        if len(state.jobs) == state.stop_at:
            raise KeyboardInterrupt
        state.jobs.append(job)
        state.seconds += SECONDS_A_JOB
        return run(job, data, *arguments)

    (tmp_path / "few.toml").write_text(FEW)
    monkeypatch.setattr("study.best.entrants.METHODS_FILE", tmp_path / "few.toml")
    monkeypatch.setattr("study.best.record.monotonic", lambda: state.seconds)
    monkeypatch.setattr("study.api.time", SimpleNamespace(monotonic=lambda: state.seconds))
    monkeypatch.setattr(Job, "run", timed)
    monkeypatch.setattr(Trainer, "seconds", lambda self: SECONDS_A_JOB - 0.7)
    return state


def best_row(results):
    (plan,) = read_plans(Results.at(results))
    return plan.rows[0]


def scored_cells(results):
    files = results.glob("cells/*/result.json")
    return {json.loads(file.read_text())["key"] for file in files}


@pytest.mark.slow
def test_it_tests_only_its_winner_and_baselines_and_the_winner_can_be_taken_away(
    machine, dataset, results, capsys
):
    runs = api.best(dataset, 2.5, inline=True, results=results)
    assert 0.9 * 150 <= machine.seconds + SECONDS_TO_REPORT <= 1.1 * 150
    assert set(runs.method) == {"Best", "Popularity", "RecentPopularity", "ItemKNN", "EASE"}
    assert scored_cells(results) == set(runs.cell) and len(machine.jobs) > 30
    recall = runs[runs.metric == "recall_at_20"].set_index("method").value
    assert recall.Best > recall.EASE and best_row(results).uses_order
    account = capsys.readouterr().err
    assert best_row(results).method == "Blend" and "95% interval" in account

    lists = api.recommend(dataset, users=["u1"], top=5, results=results)
    assert "Best, from best" in capsys.readouterr().err
    model = load_model(api.export(dataset, results=results))
    assert model.recommend("u1", 5) == lists.item.tolist()

    jobs = len(machine.jobs)
    assert api.best(dataset, 2.5, inline=True, results=results).equals(runs)
    assert len(machine.jobs) == jobs


@pytest.mark.slow
def test_noise_in_place_of_the_test_pairs_changes_no_choice(machine, dataset, results, tmp_path):
    test = dataset.test
    items = np.random.default_rng(0).integers(test.n_items, size=len(test))
    noise = Interactions.from_pairs(test.users, items, test.n_users, test.n_items)
    found = []
    for data, folder in [(dataset, results), (replace(dataset, test=noise), tmp_path / "noise")]:
        machine.jobs.clear()
        runs = api.best(data, 1.2, inline=True, results=folder)
        stages = [job.work.key for job in machine.jobs if isinstance(job.work, Selection)]
        picks = {job.work.label: job.work.selection.key for job in machine.jobs[len(stages) :]}
        found.append((stages, picks, runs.value.tolist()))
    assert found[0][:2] == found[1][:2] and found[0][2] != found[1][2]


@pytest.mark.slow
def test_it_goes_on_after_a_stop_and_with_a_larger_budget(machine, dataset, results):
    machine.stop_at = 8
    with pytest.raises(KeyboardInterrupt):
        api.best(dataset, 1, time_blind=True, inline=True, results=results)
    assert not scored_cells(results)
    machine.stop_at = None
    for minutes in (1, 2):
        runs = api.best(dataset, minutes, time_blind=True, inline=True, results=results)
        assert 0.9 * minutes <= (machine.seconds + SECONDS_TO_REPORT) / 60 <= 1.1 * minutes
        assert "RecentPopularity" not in set(runs.method) and not runs.uses_order.any()
    keys = [job.work.key for job in machine.jobs]
    assert len(set(keys)) == len(keys)


@pytest.mark.slow
def test_no_time_at_all_still_gives_a_model(machine, dataset, results):
    runs = api.best(dataset, 0.001, inline=True, results=results)
    assert set(runs.method) == {"Best", "Popularity"} and runs.value.notna().all()
    assert "Not tried (needs more time): RecentPopularity, ItemKNN" in best_row(results).notes[0]


@pytest.mark.slow
def test_a_model_that_fails_or_cannot_be_exported_is_named_and_not_chosen(
    machine, dataset, results
):
    added = [f"{PARTS}:Constant", f"MF+{PARTS}:Raises"]
    api.best(dataset, 1.5, time_blind=True, add=added, inline=True, results=results)
    (account,) = best_row(results).notes
    assert "Not tried (cannot be exported" in account and "Not tried (failed with" in account
    assert [job.work.method.name for job in machine.jobs].count("MF-Raises") == 1
    assert "Constant" not in {job.work.method.name for job in machine.jobs}


@pytest.mark.parametrize(("users", "wins"), [(20, 0), (20_000, 1)])
def test_with_few_users_a_small_lead_does_not_beat_a_simpler_model(users, wins):
    lead = 0.01 + 0.2 * (-1) ** np.arange(users)
    models = []
    for scores in (np.full(users, 0.3), 0.3 + lead):
        model = Finished(SimpleNamespace(select_on="recall_at_20"), None)
        result = SimpleNamespace(metrics={"recall_at_20": scores.mean()})
        vars(model).update(per_user=scores, result=result)
        models.append(model)
    assert winner(models) is models[wins]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--minutes", "0"], "above 0"),
        (["--minutes", "nan"], "above 0"),
        (["--datasets", "demo,yelp2018"], "one dataset"),
        (["--select-on", "auc"], "auc"),
        (["--name", "cells"], "uses that folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, words, cause):
    done = cli("best", "--results", tmp_path / "results", *words)
    assert done.status == 2 and cause in done.err and not (tmp_path / "results").exists()


@pytest.mark.slow
def test_it_runs_on_ray(results, tiny):
    process = start("best", "--datasets", tiny, "--minutes", 0.4, "--results", results)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "The winner is" in err and out.count("Best") > 0
    assert best_row(results).cells[0].key in scored_cells(results)


def test_a_short_search_changes_a_few_settings_of_its_best_trial(split, tmp_path):
    method = Method("RP3beta")
    ranges = class_ranges(method, "encoder")
    first = Cell.of(method, split).selection
    search = Search(first, ranges, lambda: split.selection, DISPLAY, starts_nearby=True)
    journal, best = Journal(search, tmp_path), {}
    for number, score in enumerate([0.1, 0.3, 0.2, 0.4, 0.1]):
        values = journal.ask().user_attrs["values"]
        assert all(ranges[key].holds(value) for key, value in values.items())
        assert number == 0 or sum(values[key] != best[key] for key in ranges) == 1
        journal.complete(number, [score], score)
        best = values if number in (0, 1, 3) else best


@pytest.mark.slow
def test_a_stored_trial_that_is_too_slow_to_retrain_is_passed_over(
    machine, dataset, results, monkeypatch
):
    with monkeypatch.context() as slow:
        slow.setattr(Trainer, "seconds", lambda self: 200)
        api.train("EASE", dataset, validation_only=True, results=results)
    api.best(dataset, 1, time_blind=True, add=["Blend"], inline=True, results=results)
    assert "Not tried (needs more time): EASE." in best_row(results).notes[0]
    assert machine.seconds > 30


@pytest.mark.slow
def test_the_latest_finished_winner_is_served_whatever_else_the_folder_holds(
    machine, dataset, results, monkeypatch
):
    older = api.load(timed_log(300)[:-40], "log")
    api.run(["ItemKNN"], older, seeds=1, inline=True, results=results)
    api.best(dataset, 0.5, time_blind=True, inline=True, results=results)
    first = choose(Results.at(results), dataset)
    assert first.account[0].startswith("Best, from best")

    with monkeypatch.context() as stop, pytest.raises(KeyboardInterrupt):
        stop.setattr("trainables.cell._Run.result", lambda self: raise_(KeyboardInterrupt))
        api.best(dataset, 1, inline=True, results=results)
    assert choose(Results.at(results), dataset).method == first.method
    api.best(dataset, 1, inline=True, results=results)
    assert choose(Results.at(results), dataset).method.uses_order


@pytest.mark.slow
def test_named_runs_keep_their_own_tables_and_the_better_winner_is_served(
    machine, dataset, results
):
    api.best(dataset, 1, name="with-order", inline=True, results=results)
    api.best(dataset, 0.5, time_blind=True, name="blind", inline=True, results=results)
    plans = read_plans(Results.at(results))
    assert [(plan.study, plan.earlier) for plan in plans] == [("blind", []), ("with-order", [])]
    assert "--name blind" in plans[0].command
    assert choose(Results.at(results), dataset).account[0].startswith("Best, from with-order")


@pytest.mark.slow
def test_an_imported_run_trains_nothing(machine, dataset, results, tmp_path, cli):
    runs = api.best(dataset, 0.5, inline=True, results=results)
    machine.jobs.clear()
    assert cli("import", results, "--results", tmp_path / "other").status == 0
    assert api.best(dataset, 0.5, inline=True, results=tmp_path / "other").equals(runs)
    assert not machine.jobs


def raise_(error):
    raise error


def test_a_proposal_that_takes_too_long_is_drawn_again(split, tmp_path, monkeypatch):
    method = Method("iALS")
    ranges = {"encoder.dim": Range(choices=[8, 16, 4096])}
    first = Cell.of(method.with_settings({"encoder.dim": 8, "train.epochs": 1}), split).selection
    entrant = Entrant("iALS", "", Search(first, ranges, lambda: split.selection, DISPLAY))
    monkeypatch.setattr(
        Lane, "seconds_of", lambda _, stage, pace: stage.method.overrides["encoder.dim"]
    )
    monkeypatch.setattr(Lane, "usual_seconds", 1)
    for seed in range(3):
        entrant = replace(entrant, search=replace(entrant.search, first=replace(first, seed=seed)))
        lane, widths = Lane(entrant, "run", tmp_path, lambda path: None), []
        while job := lane.take(100, 100, 1):
            widths.append(job.work.method.overrides["encoder.dim"])
            lane.finish(job, job.run(split.selection, CPU, lambda progress: None), 100)
        assert widths == [8, 16]


def test_a_late_result_does_not_bring_back_a_model_that_is_too_slow_by_then():
    def finished(score, seconds):
        model = SimpleNamespace(score=score, seconds_to_test=seconds, entrant=None)
        model.trails = lambda other: other.score - score > 0.1
        return model

    quick, slow, late = finished(0.5, 1), finished(0.55, 50), finished(0.62, 1)
    lane = SimpleNamespace(finished=[quick], best=quick)
    blends = SimpleNamespace(finished=[slow], restore=lambda trials: None)
    race = Race(SimpleNamespace(left=lambda: 20), [lane], blends)
    assert race.favourite is quick
    blends.finished.append(late)
    race._choose_again()
    assert race.favourite is late
