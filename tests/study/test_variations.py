"""Another metric of selection, thinned or corrupted training pairs, and tuned starting points."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from study import api
from study.commands.study import plan_all, train
from study.datasets import demo
from study.datasets.splits import split_for_ranking, split_labelled
from study.execution.resources import Resources
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.plan_record import plan_record
from study.planning.requests import requests_for_methods
from study.results.best import choose
from study.results.folder import Results
from study.results.records import Winner
from study.results.study_record import studies_in_folder
from tests.trainables.given import Given
from trainables.cell import Cell
from trainables.cell.key import key_of_record
from trainables.data import LabelledRows
from trainables.errors import InputError
from trainables.evaluation import evaluate_fully
from trainables.host.device import CPU
from trainables.method import Method
from trainables.robustness import disturb
from trainables.storage.records import EvaluationProtocol

DATA = demo.generate(60, 80)


def plan_of(methods=("MF+BPR",), stored=(), dataset=DATA, **options):
    (request,) = requests_for_methods(methods, Options(**{"seeds": 1} | options))
    return Planner(dataset, stored=stored).plan(request)


def keys_of(plan):
    return [repeat.cell.key for repeat in plan.wanted()]


def pairs(part):
    part = part.positives if isinstance(part, LabelledRows) else part
    return set(zip(part.users.tolist(), part.items.tolist(), strict=True))


def test_the_new_choices_leave_keys_alone_at_their_old_values():
    methods = ["MF+BPR", "EASE"]
    usual, settings = keys_of(plan_of(methods)), {"data.fraction": 1, "data.noise": 0.0}
    assert keys_of(plan_of(methods, select_on="Recall@20", settings=settings)) == usual
    with_epochs, without = keys_of(plan_of(methods, select_on="mrr_at_10"))
    assert with_epochs != usual[0] and without == usual[1]
    swept = keys_of(plan_of(["EASE"], sweep={"data.noise": [0, 0.1], "data.fraction": [1, 0.5]}))
    assert swept[0] == usual[1] and len(set(swept)) == 4


@pytest.mark.parametrize("task", ["ranking", "labelled"])
def test_only_the_training_pairs_are_thinned_and_corrupted(task):
    split = (split_for_ranking if task == "ranking" else split_labelled)(DATA, 0)
    changed = pickle.loads(pickle.dumps(disturb(split, DATA.everything, 0.5, 0.2, seed=0)))
    assert pairs(changed.test) == pairs(split.test)
    assert pairs(changed.selection.validation) == pairs(split.selection.validation)
    stages = [(each.selection.train, each.all_training) for each in (split, changed)]
    for before, after in zip(*stages, strict=True):
        before, after = pairs(before.interactions), pairs(after.interactions)
        assert len(after & before) == pytest.approx(0.5 * len(before), abs=1)
        assert len(after - before) == pytest.approx(0.1 * len(before), abs=1.5)
        assert not (after - before) & pairs(DATA.everything)
        assert {user for user, _ in after} == {user for user, _ in before}
    assert pairs(stages[1][0].interactions) <= pairs(stages[1][1].interactions)
    fewer = disturb(split, DATA.everything, 0.25, 0, seed=0).all_training.interactions
    assert pairs(fewer) < pairs(changed.all_training.interactions)

    model = Given(np.random.default_rng(0).random((60, 80)))
    lists = [
        evaluate_fully(model, each.all_training.interactions, each.test, CPU).lists.items
        for each in (split, changed)
    ]
    np.testing.assert_array_equal(*lists)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"data.fraction": [0.5, 50]}}, "data.fraction = 50"),
        ({"settings": {"data.noise": "10%"}}, "data.noise = '10%'"),
        ({"sweep": {"data.split_seed": [0, 1]}}, "would not be scored alike"),
        ({"select_on": "gini_at_20"}, "cannot choose epochs"),
        ({"metrics": ["auc"]}, "unknown metric for a ranking task"),
        ({"metrics": ["absent.py:f"]}, "there is no file"),
        ({"figures": ["heatmap"]}, "two swept keys"),
        ({"tuned_from": "grid-tuned"}, "run it with --tune"),
    ],
)
def test_what_cannot_work_is_refused_while_planning(options, message):
    with pytest.raises(InputError, match=message):
        plan_of(**options)


def tuned_record(tmp_path):
    """MF-BPR has a winner on each of two splits."""
    record = plan_record(plan_of(["MF+BPR", "Popularity"], seeds=2, trials=2), tmp_path)
    for split, repeat in enumerate(record.rows[0].cells):
        chosen = {"train.lr": 0.1 + split, "encoder.dim": 7}
        winner = Winner(trial=0, settings=chosen, inert={}, edges=[])
        record.rows[0].cells[split] = repeat.replace(winner=winner)
    return record


def test_rows_start_from_the_winner_of_their_own_split(tmp_path):
    stored = [tuned_record(tmp_path)]

    def settings(*methods, source="grid-tuned", **options):
        plan = plan_of(methods, stored, **{"seeds": 2} | options, tuned_from=source)
        found = [repeat.cell.method.settings() for repeat in plan.wanted()]
        return [(each["train.lr"], each["encoder.dim"]) for each in found]

    assert settings("MF+BPR", sweep={"encoder.dim": [3]}) == [(0.1, 3), (1.1, 3)]
    assert settings("MF+BPR", settings={"train.lr": 0.5}) == [(0.5, 7), (0.5, 7)]
    assert settings("MF+RCL", source="grid-tuned:mf+bpr") == [(0.1, 7), (1.1, 7)]
    with pytest.raises(InputError, match="not on split 2"):
        settings("MF+BPR", seeds=3)
    with pytest.raises(InputError, match="none of these methods"):
        settings("MF+RCL")
    with pytest.raises(InputError, match="was tuned on"):
        settings("MF+BPR", dataset=demo.generate(50, 80))


@pytest.mark.slow
def test_the_metric_of_selection_chooses_the_epoch(split, tmp_path):
    method = Method("MF", "BPR", {"train.epochs": 12, "train.lr": 0.05, "encoder.dim": 8})
    chosen = {}
    for metric in ("recall_at_20", "hit_at_200", "map_at_3"):
        cell = Cell.of(method, split, protocol="validation-only", select_on=metric)
        result = cell.run(split, tmp_path)
        curve = [epoch.metrics[metric] for epoch in result.history]
        chosen[metric] = result.best_epoch
        assert result.best_epoch == 1 + np.argmax(curve) and key_of_record(result) == cell.key
        assert cell.folder(tmp_path).lists().held_out.fingerprint == (
            split.selection.validation.fingerprint
        )
    assert chosen["hit_at_200"] == 1 < chosen["recall_at_20"]


@pytest.fixture
def run(tmp_path):
    """Trains without reporting, and returns the plan."""
    results = Results.at(tmp_path)

    def run(*methods, **options):
        options = Options(["demo"], seeds=1, **options)
        plans = plan_all(requests_for_methods(methods, options), results, [DATA])
        with results.locked():
            assert train(plans, results, Resources(inline=True), lambda path: None) == 0
        return plans[0].with_stored_work(tmp_path)

    return run


@pytest.mark.slow
def test_a_search_and_recommend_follow_the_metric_and_shun_disturbed_rows(run, tmp_path):
    results = Results.at(tmp_path)
    run("EASE", name="thinned", settings={"data.fraction": 0.9})
    with pytest.raises(InputError, match="no method that finished"):
        choose(results, DATA)
    protocol = EvaluationProtocol.VALIDATION_ONLY
    tuned = run("ItemKNN", trials=3, select_on="mrr_at_7", protocol=protocol)
    (search,) = studies_in_folder(results)["grid-tuned-validation"].searches.values()
    folder = tuned.wanted()[0].cell.folder(tmp_path)
    assert search.metric == "mrr_at_7" and folder.lists()
    assert max(trial.value for trial in search.trials) == folder.validation_score("mrr_at_7")
    assert "validation MRR@7" in choose(results, DATA).account[0]
    again = run("ItemKNN", tuned_from="grid-tuned-validation", protocol=protocol)
    assert keys_of(again) == keys_of(tuned) and again.request.study.select_on == "mrr_at_7"
    run("Popularity")
    assert "validation Recall@20" in choose(results, DATA).account[0]


@pytest.mark.slow
def test_the_api_gives_a_cells_users_and_lists_under_their_own_ids(tmp_path):
    data = replace(DATA, user_ids=[f"u{n}" for n in range(60)], item_ids=list(map(chr, range(80))))
    result = api.train("ItemKNN", data, results=tmp_path)
    scores = api.user_scores(result["key"], data, ["recall_at_5", "novelty@5"], results=tmp_path)
    lists = api.top_lists(result["key"], data, 5, results=tmp_path)
    assert scores.recall_at_5.mean() == pytest.approx(result["test"]["recall_at_5"])
    hits = lists[lists.held_out]
    found = {(int(user[1:]), ord(item)) for user, item in zip(hits.user, hits.item, strict=True)}
    assert found <= pairs(split_for_ranking(DATA, 0).test)
    assert len(found) == pytest.approx(scores.recall_at_5 @ scores.held_out_items)
    with pytest.raises(InputError, match="not trained on this"):
        api.top_lists(result["key"], demo.generate(70, 90), results=tmp_path)
    with pytest.raises(InputError, match="one number for all users"):
        api.user_scores(result["key"], data, "gini_at_5", results=tmp_path)
