"""Ages, recency weights and trends."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from study import api
from study.datasets.ages import everything_with_ages, split_with_ages
from study.datasets.splits import split_for_ranking
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.plan_record import plan_record
from study.planning.requests import requests_for_methods
from tests.study.timed import timed_log
from trainables.data import Interactions, TrainingData
from trainables.encoders import Graph
from trainables.errors import InputError
from trainables.host.device import CPU
from trainables.method import Method
from trainables.settings import TrainSettings
from trainables.training.sampling import Sampler
from trainables.training.trainer import Stage, Trainer


@pytest.fixture(scope="module")
def dataset():
    return api.load(timed_log())


@pytest.fixture(scope="module")
def data(dataset):
    return split_with_ages(split_for_ranking(dataset, 0), dataset).selection.train


def planned(dataset, methods, **settings):
    options = Options([dataset.name], settings=settings, seeds=1)
    return Planner(dataset).plan(requests_for_methods(methods, options)[0])


def ages_by_id(data, dataset):
    pairs = data.interactions
    ids = zip(pairs.users, pairs.items, data.ages, strict=True)
    return {(dataset.user_ids[user], dataset.item_ids[item]): age for user, item, age in ids}


@pytest.mark.parametrize("split", ["time", "latest"])
def test_each_stage_ages_its_own_pairs_as_the_test_was_cut(split):
    log = timed_log()
    dataset = api.load(log, split=split)
    parts = split_with_ages(split_for_ranking(dataset, 0), dataset)
    for data in (parts.selection.train, parts.all_training, everything_with_ages(dataset)):
        ages = ages_by_id(data, dataset)
        own = log.set_index(["user", "item"]).loc[list(ages)]
        times = own.groupby("user" if split == "latest" else np.zeros(len(own))).time
        expected = (times.rank(ascending=False) - 0.5) / times.transform("size")
        np.testing.assert_allclose(list(ages.values()), expected, rtol=1e-6)


def test_pairs_of_one_moment_have_one_age():
    log = timed_log().assign(time=lambda log: log.time // 100 * 100)
    dataset = api.load(log)
    ages = pd.Series(ages_by_id(everything_with_ages(dataset), dataset))
    assert (ages.groupby(log.set_index(["user", "item"]).time).nunique() == 1).all()


def test_only_a_row_that_uses_order_gets_ages_and_a_mark(dataset, tmp_path):
    plan = planned(dataset, ["Popularity", "RecentPopularity"])
    blind, recent = (row.repeats[0].load_split() for row in plan.rows)
    assert blind.selection.train.ages is None and blind.all_training.ages is None
    assert len(recent.all_training.ages) == len(recent.all_training.interactions)
    assert [row.uses_order for row in plan_record(plan, tmp_path).rows] == [False, True]


def test_order_enters_the_key_of_a_row_that_uses_it_and_of_no_other(dataset):
    def keys(dataset):
        return [each.cell.key for each in planned(dataset, ["EASE", "RecentPopularity"]).wanted()]

    before, after = keys(dataset), keys(replace(dataset, order=-dataset.order))
    assert before[0] == after[0] and before[1] != after[1]


def test_order_is_refused_where_it_is_unknown_or_would_change_nothing(dataset):
    with pytest.raises(InputError, match="is not known"):
        planned(api.load(timed_log().drop(columns="time")), ["EASE"], **{"time.trend": 1})
    with pytest.raises(InputError, match="cannot weight its pairs"):
        Method("ENMF", "WSE", {"time.recency": 1})
    with pytest.raises(InputError, match="not for a method that uses order"):
        planned(dataset, ["RecentPopularity"], **{"data.noise": 0.1})


def test_a_graph_normalises_by_weighted_degrees(data):
    pairs = data.weighted(3).interactions
    matrix = np.zeros((pairs.n_users, pairs.n_items))
    matrix[pairs.users, pairs.items] = np.exp(-3 * data.ages.astype(float))
    expected = matrix / np.sqrt(matrix.sum(1, keepdims=True) * matrix.sum(0))
    product = Graph.of(pairs) @ torch.eye(pairs.n_users + pairs.n_items)
    np.testing.assert_allclose(product[: pairs.n_users, pairs.n_users :], expected, atol=1e-6)


@pytest.mark.parametrize("sampler", ["one_pass", "per_user"])
def test_pairs_are_drawn_in_proportion_to_their_weights(sampler):
    pairs = Interactions.from_pairs([0, 0, 1, 1], [0, 1, 1, 2], 2, 3)
    data = TrainingData(pairs, ages=np.float32([0.9, 0.6, 0.8, 0.1])).weighted(2)
    draws, rng = Sampler(data, TrainSettings(sampler=sampler)), np.random.default_rng(0)
    batches = [batch for _ in range(800) for batch in draws.epoch(rng, CPU)]
    places = [pairs.places(batch.users.numpy(), batch.items.numpy()) for batch in batches]
    weights = data.interactions.weights
    if sampler == "per_user":
        weights = 2 * weights / data.interactions.user_weights[pairs.users]
    np.testing.assert_allclose(np.bincount(np.concatenate(places)) / 800, weights, atol=0.07)


@pytest.mark.parametrize("parts", [("EASE",), ("MF", "BPR")])
def test_a_trend_scales_scores_and_never_lowers_a_rising_item(data, parts):
    settings = {"time.trend": 0.5, "time.trend_recency": 4}
    trainer = Trainer(Method(*parts, overrides=settings), data, 0, Stage.SELECT, CPU)
    users = torch.arange(data.n_users)
    with torch.no_grad():
        plain, trended = (each.scorer()(users).numpy() for each in (trainer.model, trainer.ranker))
    weights, items = np.exp(-4 * data.ages.astype(float)), data.interactions.items
    trends = (np.bincount(items, weights / weights.mean()) + 10) / (np.bincount(items) + 10)
    assert (plain < 0).any()
    np.testing.assert_allclose(trended, plain * trends ** (0.5 * np.sign(plain)), rtol=1e-4)


def test_recent_popularity_beats_popularity_where_tastes_drift(dataset, tmp_path):
    old, recent = (
        api.train(name, dataset, results=tmp_path)["test"]["recall_at_20"]
        for name in ("Popularity", "RecentPopularity")
    )
    assert recent > 1.5 * old
