"""Blends: their weights come from validation data and from the members' select stages."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from study import api
from study.datasets import demo
from study.datasets.ages import split_with_ages
from study.datasets.splits import split_for_ranking, split_labelled
from study.results.best import choose
from study.results.folder import Results
from tests.study.timed import timed_log
from trainables.blend import model
from trainables.blend.weights import Choice, _Shortlists, choose_weights
from trainables.cell import Cell
from trainables.data import Interactions, TrainingData
from trainables.encoders import Model
from trainables.errors import InputError
from trainables.host.device import CPU
from trainables.method import Method
from trainables.storage.folder import Folder
from trainables.training.trainer import Stage, Trainer

MF = Method("MF", "SSM", {"train.epochs": 4, "train.lr": 0.05, "train.batch_size": 256})
MEMBERS = [MF, Method("EASE"), Method("RecentPopularity")]


def blend_of(methods, **settings):
    return model.blend_of(methods, Method("Blend")).with_settings(settings)


@pytest.fixture(scope="module")
def splits():
    dataset = api.load(timed_log(400))
    blind = split_for_ranking(dataset, 0)
    return blind, split_with_ages(blind, dataset)


class Table(Model):
    def __init__(self, data, scores):
        super().__init__(None, data)
        self.scores = torch.tensor(scores).float()

    def scorer(self):
        return lambda users: self.scores[users].clone()


def test_two_noisy_views_are_blended_and_pure_noise_is_left_out():
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(600, 200))
    train = TrainingData(Interactions.from_pairs(range(600), taste.argmin(1), 600, 200))
    held = Interactions.from_pairs(*np.nonzero(taste > 2), 600, 200)
    views = [taste + 2 * rng.normal(size=taste.shape) for _ in range(2)]
    models = [
        Table(train, each) for each in (views[0], 50 * views[1] - 7, rng.normal(size=(600, 200)))
    ]
    first, second, noise = choose_weights(models, train, held, "recall_at_20", False, CPU).weights
    assert noise == 0 and 0.3 < first < 0.7 and first + second == pytest.approx(1, abs=0.01)


def test_the_shortlists_score_a_choice_as_the_blend_itself_does(splits):
    data, members = splits[1].selection, MEMBERS[1:]
    choice = Choice((0.7, 0.3), degree_power=-0.03, trend=0.3, trend_recency=6)
    trainers = [Trainer(each, data.train, 0, Stage.SELECT, CPU) for each in members]
    models = [trainer.ranker for trainer in trainers]
    shortlists = _Shortlists(models, data.train, data.validation, "ndcg_at_10", True, CPU)
    blend = Trainer(blend_of(members, **choice.settings()), data.train, 0, Stage.SELECT, CPU)
    exact = blend.score(data.validation)["ndcg_at_10"]
    assert shortlists.scores(choice).mean() == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
def test_a_blend_reuses_select_stages_and_retrains_with_what_they_chose(
    splits, tmp_path, monkeypatch
):
    blind, timed = splits
    stages = [Cell.of(each, timed if each.uses_order else blind).selection for each in MEMBERS]
    alone = [
        stage.run((timed if stage.method.uses_order else blind).selection, tmp_path)
        for stage in stages
    ]
    trained, train_epoch = [], Trainer._train_epoch
    monkeypatch.setattr(
        Trainer, "_train_epoch", lambda self: trained.append(self.data) or train_epoch(self)
    )
    cell = Cell.of(blend_of(MEMBERS, **{"encoder.with_trend": True}), timed)
    result = cell.run(timed, tmp_path)
    assert result.chosen["encoder.epochs"] == [alone[0].best_epoch, 0, 0]
    assert sum(weight > 0 for weight in result.chosen["encoder.weights"]) > 1
    best_alone = max(each.metrics["recall_at_20"] for each in alone)
    assert result.validation["recall_at_20"] > best_alone
    # Only the final stage trained, and its member that is blind to time was given no ages.
    assert len(trained) == alone[0].best_epoch
    assert all(data.fingerprint == blind.all_training.fingerprint for data in trained)
    assert len(list((tmp_path / "selections").iterdir())) == len(MEMBERS) + 1


def test_the_weights_do_not_depend_on_the_test_pairs(splits, tmp_path):
    split = splits[0]
    noise = Interactions.from_pairs(
        split.test.users, split.test.items[::-1], split.test.n_users, split.test.n_items
    )
    first, second = (
        Cell.of(Method("Blend"), each).run(each, tmp_path / name)
        for name, each in [("true", split), ("noise", replace(split, test=noise))]
    )
    assert first.chosen == second.chosen and first.test != second.test


def test_a_members_revision_enters_the_key(splits, monkeypatch):
    before = Cell.of(Method("Blend"), splits[0]).key
    monkeypatch.setattr(Method("RP3beta").parts["encoder"].cls, "revision", 2)
    assert Cell.of(Method("Blend"), splits[0]).key != before


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoder.members": [{"encoder": "Blend"}]}, "member of another"),
        ({"encoder.members": [{"encoder": "mine.py:Mine"}]}, "built-in"),
        ({"encoder.members": [{"encoder": "MF"}]}, "needs a loss"),
        ({"encoder.weights": [1]}, "one number for each member"),
        ({"encoder.weights": [0, 0, 0]}, "above 0"),
    ],
)
def test_a_blend_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Method("Blend", None, settings)


def test_a_blend_is_refused_for_labelled_rows():
    with pytest.raises(InputError, match="--task ranking"):
        _ = Cell.of(Method("Blend"), split_labelled(demo.generate(20, 30), 0)).selection


@pytest.mark.slow
def test_a_blend_in_a_study_takes_the_other_rows_winners(results):
    dataset, rows = api.load(timed_log(), "log"), ["EASE", "RecentPopularity", "Blend"]
    runs = api.run(rows, dataset, seeds=1, tune=3, inline=True, results=results)
    runs = runs.drop_duplicates("cell")
    ease, recent, blend = (Folder.of_cell(results, key).cell_result() for key in runs.cell)
    members = [each["settings"] for each in blend.settings["encoder.members"]]
    assert members == [ease.settings, recent.settings]
    assert runs.uses_order.tolist() == [False, True, True]
    # What `recommend` refits has the chosen weights, and not equal ones.
    refit = choose(Results.at(results), dataset, "Blend").method.settings()
    assert list(refit["encoder.weights"]) == blend.chosen["encoder.weights"]
