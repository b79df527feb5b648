"""A model's arrays give its scores, to known and new users, also after being stored."""

import json

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from study.datasets import demo
from tests.trainers import trainer_of
from trainables.data import TrainingData
from trainables.encoders import TrainableModel
from trainables.kernels.ordered import same_product
from trainables.method.registry import ENCODERS
from trainables.portable import DotProducts, ItemScores, Users, files
from trainables.portable.fold_in import unit
from trainables.portable.ranking import NO_ITEM, best_first
from trainables.portable.recency import ages_of
from trainables.portable.recommender import in_order
from trainables.portable.trend import ItemFactors

DRAWN = demo.generate(70, 50).positives
PAIRS = DRAWN.resized(DRAWN.n_users + 1, DRAWN.n_items + 1)  # with an isolated user and item
KNOWN, NEW = Users(PAIRS.matrix(), np.arange(PAIRS.n_users)), Users(PAIRS.matrix())
OF_HISTORIES = [
    ("EASE", {}),
    ("ItemKNN", {"nearest": 9}),
    ("GF-CF", {"rank": 6}),
    ("GF-CF", {"ideal_weight": 0}),
    ("BSPM", {"rank": 6}),
    ("BSPM", {"rank": 6, "time": 0}),
    ("BSPM", {"rank": 6, "solver": "rk4", "steps": 3, "averaged": False}),
    ("ChebyCF", {"rank": 6}),
    ("Mult-VAE", {"hidden": 7, "dim": 3}),
    ("Mult-VAE", {"hidden": 0, "dim": 3}),
]
OF_USERS = [("MF", {"ranking": "cosine"}), ("LightGCN", {}), ("iALS", {"dim": 6})]


@torch.no_grad()
def form_and_scores(name, settings, data=PAIRS):
    settings = {k if "." in k else f"encoder.{k}": v for k, v in settings.items()}
    loss = "BPR" if issubclass(ENCODERS[name].cls, TrainableModel) else None
    trainer = trainer_of(name, loss, settings, data)
    model, arrays = trainer.model.eval(), {}
    stored = json.dumps(files.flatten(model.portable(trainer.data), arrays, "model"))
    scores = model.scorer()(torch.arange(PAIRS.n_users)).numpy()
    return files.restore(json.loads(stored), arrays), scores


def close(ours, theirs):
    return np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize(("name", "settings"), [*OF_HISTORIES, *OF_USERS])
def test_a_form_gives_the_models_scores_whoever_else_is_in_the_block(name, settings):
    form, scores = form_and_scores(name, settings)
    assert close(form.scores(KNOWN), scores)
    for users in (KNOWN, NEW):
        together = form.scores(users)
        alone = Users(users.seen[[5]], None if users is NEW else np.array([5]))
        assert together.dtype == np.float32 and together.flags.c_contiguous
        assert np.array_equal(form.scores(alone)[0], together[5])


@pytest.mark.parametrize(("name", "settings"), OF_HISTORIES)
def test_a_new_user_with_a_known_users_items_gets_their_scores(name, settings):
    form, scores = form_and_scores(name, settings)
    assert close(form.scores(NEW), scores)


def test_a_class_says_whether_it_is_portable_before_it_is_built():
    refused = {
        name for name, part in ENCODERS.items() if part.cls.why_not_portable(part.cls.Config())
    }
    assert refused == {"RippleNet", "KGCN", "KGNN-LS", "CG-KGR"}

    class Inherits(ENCODERS["MF"].cls):
        def embed(self, users, items): ...

    class Rescored(ENCODERS["MF"].cls):
        def scorer(self): ...

    class Refiltered(ENCODERS["GF-CF"].cls):
        def filtered(self, histories): ...

    assert Inherits.why_not_portable(None) is None
    assert "its own `scorer`" in Rescored.why_not_portable(None)
    assert "its own `filtered`" in Refiltered.why_not_portable(None)


def in_a_random_order():
    order = np.random.default_rng(0).permutation(len(PAIRS))
    return ages_of(in_order(PAIRS.users[order], PAIRS.items[order], KNOWN.seen.shape))


@pytest.mark.parametrize("name", ["EASE", "GF-CF", "MF"])
def test_a_new_history_is_weighted_by_recency_as_the_training_users_were(name):
    ages = in_a_random_order()
    data = TrainingData(PAIRS, ages=ages.data.astype(np.float32))
    form, scores = form_and_scores(name, {"time.recency": 3}, data)
    assert close(form.scores(KNOWN), scores)
    if name == "MF":
        assert form.fold_in.recency == 3
        return
    ordered = form.scores(Users(NEW.seen, ages=ages))[:-1]
    assert close(unit(ordered), unit(scores[:-1]))
    assert not close(unit(form.scores(NEW)[:-1]), unit(scores[:-1]))


def test_the_fold_in_recovers_vectors_that_follow_from_histories_in_any_basis():
    rng = np.random.default_rng(0)
    items, rotation = rng.normal(size=(PAIRS.n_items, 8)), rng.normal(size=(8, 8))
    form = DotProducts.of(PAIRS.matrix() @ items @ rotation, items, PAIRS.matrix())
    cosines = (unit(form.scores(NEW)) * unit(form.scores(KNOWN))).sum(1)
    assert cosines[:-1].mean() > 0.98 and cosines[-1] == 0


@pytest.mark.parametrize(("width", "top"), [(3, 5), (50, 1), (1000, 3), (1013, 15), (300, 300)])
@pytest.mark.parametrize("kind", ["distinct", "ties", "near ties", "trend"])
def test_lists_are_those_of_a_full_sort_of_the_precise_scores(width, top, kind):
    rng = np.random.default_rng(width)
    seen = csr_array(rng.random((9, width)) < np.linspace(0, 1, 9)[:, None], dtype=np.float32)
    users, priority = Users(seen, np.arange(9)), rng.permutation(width)
    if kind == "ties":
        form = ItemScores(rng.choice([-1.0, -0.0, 0.0, 2.0], width, p=[0.3, 0.3, 0.39, 0.01]))
    else:
        spread = 3e-7 if kind == "near ties" else 1
        items = rng.normal(size=32) + spread * rng.normal(size=(width, 32))
        form = DotProducts.of(rng.normal(size=(9, 32)), items, seen)
    if kind == "trend":
        form = ItemFactors(form, rng.lognormal(size=width).astype(np.float32))
    found = best_first(form.candidates(users, seen, top), 9, top, priority)
    for row, scores, own in zip(found, form.scores(users), seen.toarray(), strict=True):
        best = [item for item in np.lexsort((-priority, -scores)) if not own[item]]
        assert row.tolist() == (best + [NO_ITEM] * top)[:top]


def test_scores_that_hold_nan_are_refused():
    with pytest.raises(FloatingPointError):
        ItemScores(np.append(np.nan, np.arange(50))).candidates(NEW, csr_array(NEW.seen.shape), 1)


@pytest.mark.slow
def test_the_compiled_sparse_product_has_scipys_bits():
    rng = np.random.default_rng(0)
    matrix = csr_array(rng.random((40, 30), np.float32) * (rng.random((40, 30)) < 0.3))
    for width in (1, 32):
        table = rng.standard_normal((30, width), np.float32)
        assert np.array_equal(same_product(matrix, table), matrix @ table)
