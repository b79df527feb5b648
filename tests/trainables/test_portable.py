"""A model's arrays give its scores, to known and new users, also after being stored."""

import json

import numpy as np
import pytest
import torch

from study.datasets import demo
from tests.trainers import trainer_of
from trainables.encoders import TrainableModel
from trainables.method.registry import ENCODERS
from trainables.portable import Users, files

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
def form_and_scores(name, settings, pairs=PAIRS):
    loss = "BPR" if issubclass(ENCODERS[name].cls, TrainableModel) else None
    trainer = trainer_of(name, loss, {f"encoder.{k}": v for k, v in settings.items()}, pairs)
    model, arrays = trainer.model.eval(), {}
    stored = json.dumps(files.flatten(model.portable(trainer.data), arrays, "model"))
    scores = model.scorer()(torch.arange(pairs.n_users)).numpy()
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
    refused = {name for name, part in ENCODERS.items() if part.cls.why_not_portable(None)}
    assert refused - {"Popularity"} == {"RippleNet", "KGCN", "KGNN-LS", "CG-KGR"}

    class Inherits(ENCODERS["MF"].cls):
        def embed(self, users, items): ...

    class Rescored(ENCODERS["MF"].cls):
        def scorer(self): ...

    class Refiltered(ENCODERS["GF-CF"].cls):
        def filtered(self, histories): ...

    assert Inherits.why_not_portable(None) is None
    assert "its own `scorer`" in Rescored.why_not_portable(None)
    assert "its own `filtered`" in Refiltered.why_not_portable(None)
