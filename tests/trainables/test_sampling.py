from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

from tests.support import as_set, pairs_of
from trainables.batch import BatchSpec
from trainables.data import TrainingData
from trainables.errors import InputError
from trainables.losses import Loss
from trainables.method import Method
from trainables.needs import Sizes
from trainables.settings import TrainSettings
from trainables.training.sampling import Sampler, check_batches, sampler_for, steps_an_epoch


@pytest.fixture
def draw(device):
    torch.manual_seed(0)
    return partial(draw_on, device)


def draw_on(device, pairs, negatives, seed=0, **settings):
    sampler = Sampler(TrainingData(pairs), TrainSettings(**settings), negatives)
    batches = list(sampler.epoch(np.random.default_rng(seed), device))
    assert len(batches) == sampler.steps
    return [
        row
        for batch in batches
        for row in zip(
            batch.users.tolist(),
            batch.items.tolist(),
            batch.per_pair(batch.negatives).tolist() if negatives else [[]] * len(batch.users),
            strict=True,
        )
    ]


@pytest.mark.parametrize("negatives", [0, 1, 3, 64])
@pytest.mark.parametrize("batch_size", [1, 7, 10**6])
def test_one_pass_visits_each_pair_once(draw, split, negatives, batch_size):
    pairs = split.test
    rows = draw(pairs, negatives, batch_size=batch_size)
    assert sorted((user, item) for user, item, _ in rows) == sorted(as_set(pairs))
    assert {len(drawn) for _, _, drawn in rows} == {negatives}


def test_per_user_draws_equally_many_of_each_users_own_items(draw):
    pairs = pairs_of([[0], [], [0, 1, 2, 3, 4], [1, 2, 3]], n_items=6)
    rows = draw(pairs, 0, sampler="per_user")
    assert Counter(user for user, _, _ in rows) == {0: 3, 2: 3, 3: 3}
    assert {(user, item) for user, item, _ in rows} <= as_set(pairs)


def test_a_single_negative_is_uniform_over_the_items_that_the_user_lacks(draw):
    pairs = pairs_of([[0, 1, 4], [2, 3, 5], [0, 1, 2, 3, 5]], n_items=6)
    counts = Counter((u, j) for seed in range(400) for u, _, (j,) in draw(pairs, 1, seed))
    assert counts.pop((2, 4)) == 2000
    assert set(counts) == {(0, 2), (0, 3), (0, 5), (1, 0), (1, 1), (1, 4)}
    assert all(330 < count < 470 for count in counts.values())


def test_a_user_who_has_every_item_is_passed_over(draw):
    assert draw(pairs_of([[0, 1], [0]], n_items=2), 1) == [(1, 0, [1])]
    with pytest.raises(InputError, match="every user has every item"):
        draw(pairs_of([[0, 1]], n_items=2), 1)


# User 1 has no item, and user 3 has every item.
LABELLED = TrainingData(
    pairs_of([[0, 1, 2], [], [3], [0, 1, 2, 3, 4], [1, 4, 2]], n_items=5),
    negatives=pairs_of([[3], [0], [], [], []], n_items=5),
)


def spec_and_settings(loss, settings):
    method = Method("MF", loss, settings)
    configs = method.configs()
    return method.parts["loss"].cls.batch_spec(configs["loss"]), configs["train"]


@pytest.mark.parametrize(
    ("loss", "settings", "rows"),
    [
        ("RCL", {}, 12),
        ("BPR", {}, 7),
        ("SSM", {"train.sampler": "per_user"}, 6),
        ("CE", {}, 14),
        ("CE", {"train.negative_rows": "fixed"}, 9),
        ("WSE", {}, 5),
    ],
)
def test_the_count_of_steps_is_the_number_of_batches_drawn(loss, settings, rows):
    spec, train = spec_and_settings(loss, settings | {"train.batch_size": 1})
    batches = sampler_for(spec, LABELLED, train).epoch(
        np.random.default_rng(0), torch.device("cpu")
    )
    assert steps_an_epoch(spec, train, LABELLED) == len(list(batches)) == rows


def test_fixed_negatives_are_refused_where_the_loss_or_the_data_cannot_give_them():
    fixed = {"train.negative_rows": "fixed"}
    with pytest.raises(InputError, match="asks for 512"):
        check_batches(*spec_and_settings("SSM", fixed), LABELLED)
    with pytest.raises(InputError, match="label-0 rows"):
        check_batches(*spec_and_settings("BPR", fixed), TrainingData(LABELLED.interactions))


def test_a_loss_whose_constructor_decides_its_batch_is_asked_with_the_data():
    class OnePerItem(Loss):
        def __init__(self, config, data):
            super().__init__(config, data)
            self.count = data.n_items

        negatives = property(lambda self: self.count)

        def forward(self, output, batch):
            return output.negative_scores.mean()

    config = OnePerItem.Config()
    assert OnePerItem.batch_spec(config, LABELLED) == BatchSpec(negatives=5, in_batch=True)
    assert OnePerItem.needs(config, TrainSettings(), Sizes.of(LABELLED)).pair_seconds > 0
