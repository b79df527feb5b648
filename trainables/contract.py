"""What the harness relies on in an encoder or a loss. Built-in parts pass the same checks."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from trainables.batch import Batch
from trainables.data import Interactions, KnowledgeGraph, TrainingData
from trainables.encoders import DotProductModel, TrainableModel
from trainables.encoders.exporting import checked_form
from trainables.errors import describe_error
from trainables.host.device import CPU
from trainables.losses import Loss
from trainables.method import Method
from trainables.method.plugins import Plugin, is_plugin
from trainables.method.registry import LOSSES, find_encoder
from trainables.portable import Users
from trainables.portable.files import flatten
from trainables.training.trainer import Stage, Trainer

_USERS, _ITEMS = 12, 16


class _Broken(Exception):
    pass


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise _Broken(otherwise)


def method_for(name: str) -> Method:
    """Return the part as a method, beside the simplest other part that completes it."""
    if is_plugin(name):
        is_loss = issubclass(Plugin.read(name).load(), Loss)
    else:
        is_loss = name.lower() in map(str.lower, LOSSES)
    if is_loss:
        return Method("MF", name, {"train.batch_size": 16})
    trains = issubclass(find_encoder(name).cls, TrainableModel)
    return Method(name, "BPR", {"train.batch_size": 16}) if trains else Method(name)


def _trainer(method: Method, checkpoint: Path | None = None, seed: int = 0) -> Trainer:
    """Return a trainer on data whose last user and last item have no pair and no triple."""
    rng = np.random.default_rng(0)
    drawn = rng.integers(_USERS - 1, size=50), rng.integers(_ITEMS - 1, size=50)
    pairs = Interactions.from_pairs(*drawn, _USERS, _ITEMS)
    items = np.tile(np.arange(_ITEMS - 1), 2)
    triples = np.column_stack([items, np.arange(len(items)) % 2, _ITEMS + items % 4])
    ages = rng.random(len(pairs), np.float32) if method.uses_order else None
    data = TrainingData(pairs, KnowledgeGraph(triples, _ITEMS + 4, 2), ages=ages)
    return Trainer(method, data, seed, Stage.SELECT, CPU, checkpoint)


def _trained(
    method: Method, epochs: int = 1, checkpoint: Path | None = None, seed: int = 0
) -> Trainer:
    trainer = _trainer(method, checkpoint, seed)
    trainer.train(epochs if trainer.has_epochs else 0, lambda history: None)
    return trainer


@torch.no_grad()
def _scores(trainer: Trainer, users: torch.Tensor | None = None) -> torch.Tensor:
    return trainer.model.eval().scorer()(torch.arange(_USERS) if users is None else users)


def _close(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-3, atol=1e-5)


def _first_batch(trainer: Trainer) -> Batch:
    trainer.model.start_epoch()
    return next(trainer.learner.sampler.epoch(np.random.default_rng(0), CPU))


def every_user_has_a_finite_score_for_every_item(method: Method) -> None:
    """Check the scores' shape and values, on data with an isolated user and item."""
    scores = _scores(_trained(method))
    _expect(
        scores.shape == (_USERS, _ITEMS),
        f"{_USERS} users and {_ITEMS} items gave {tuple(scores.shape)}",
    )
    _expect(
        scores.isfinite().all(), "a score is not finite; mind users and items with no interaction"
    )


def a_score_does_not_depend_on_what_else_is_asked(method: Method) -> None:
    """Check that lists, pairs and vectors agree, for any subset and on a second call."""
    trainer, users, items = _trained(method), torch.tensor([5, 0, 5]), torch.tensor([2, 9, 2])
    scores = _scores(trainer).clone()
    _scores(trainer).fill_(0)  # as ranking does to mask them
    _expect(
        _close(_scores(trainer), scores),
        "scoring twice differs; is there dropout, or a kept tensor?",
    )
    _expect(_close(_scores(trainer, users), scores[users]), "a few users score otherwise than all")
    with torch.no_grad():
        model = trainer.model
        _expect(
            _close(model.score_rows(users, items), scores[users, items]),
            "pairs score otherwise than lists",
        )
        if isinstance(model, DotProductModel):
            some = model.embed(users, items)
            every = model.embed(torch.arange(_USERS), torch.arange(_ITEMS))
            for rows, all_rows, ids in zip(some, every, (users, items), strict=True):
                _expect(
                    _close(rows, all_rows[ids]),
                    "embed must return one row for each id given, repeats included",
                )


def a_seed_gives_the_same_numbers_also_after_a_resume(method: Method) -> None:
    """Check that a second run and a resumed one match the first, bit for bit."""
    scores = _scores(_trained(method, 2))
    _expect(
        torch.equal(_scores(_trained(method, 2)), scores),
        "two runs differ; draw from torch's or NumPy's global generator",
    )
    with tempfile.TemporaryDirectory() as folder:
        _trained(method, 1, Path(folder, "checkpoint.pt"))
        resumed = _scores(_trained(method, 2, Path(folder, "checkpoint.pt")))
    _expect(
        torch.equal(resumed, scores),
        "a resumed run differs; keep what changes in parameters or buffers",
    )


def a_model_that_is_not_seeded_has_no_randomness(method: Method) -> None:
    """Check that two seeds give the same scores."""
    _expect(
        torch.equal(_scores(_trained(method, seed=1)), _scores(_trained(method))),
        "two seeds give different scores; remove `seeded = False`",
    )


def its_export_gives_the_same_scores(method: Method) -> None:
    """Check that the portable form agrees with the model, can be stored, and serves new users."""
    trainer = _trained(method)
    form = checked_form(trainer.model, trainer.data, CPU)
    flatten(form, {}, "model")
    scores = form.scores(Users(trainer.data.interactions.matrix()))
    _expect(np.isfinite(scores).all(), "a new user's score is not finite")


def the_loss_is_one_finite_number_even_for_one_row(method: Method) -> None:
    """Check the loss and its gradient on a full batch and on a batch of one."""
    for size in (16, 1):
        trainer = _trainer(method.with_settings({"train.batch_size": size}))
        loss = trainer.learner.objective(_first_batch(trainer))
        _expect(loss.ndim == 0, f"the loss has the shape {tuple(loss.shape)}; take its mean")
        _expect(loss.requires_grad, "the loss does not depend on any parameter")
        loss.backward()
        gradients = [p.grad.to_dense() for p in trainer.modules.parameters() if p.grad is not None]
        finite = loss.isfinite() and all(gradient.isfinite().all() for gradient in gradients)
        _expect(finite, f"with a batch of {size}, the loss or its gradient is not finite")


def steps_move_the_scores_and_lower_the_loss(method: Method) -> None:
    """Check that repeated steps on one batch learn it."""
    trainer = _trainer(method.with_settings({"train.lr": 0.01, "train.l2": 0}))
    batch, scores = _first_batch(trainer), _scores(trainer).clone()
    trainer.modules.train()
    losses = [float(trainer.learner.step(batch)["loss"]) for _ in range(20)]
    _expect(not torch.equal(_scores(trainer), scores), "no gradient reaches the encoder")
    _expect(min(losses[-5:]) < losses[0], "twenty steps on one batch did not lower the loss")


_OF_ANY: list[Callable[[Method], None]] = [
    every_user_has_a_finite_score_for_every_item,
    a_score_does_not_depend_on_what_else_is_asked,
    a_seed_gives_the_same_numbers_also_after_a_resume,
]
_OF_TRAINED: list[Callable[[Method], None]] = [
    the_loss_is_one_finite_number_even_for_one_row,
    steps_move_the_scores_and_lower_the_loss,
]


def outcomes(name: str) -> Iterator[tuple[str, str | None]]:
    """Run each check on a part, and yield its name with why it failed, or with None."""
    method = method_for(name)
    files = method.plugin_files
    checks = [*_OF_TRAINED, *_OF_ANY] if method.loss else [*_OF_ANY]
    model = method.parts["encoder"].cls
    if not model.why_not_portable(method.configs()["encoder"]):
        checks.append(its_export_gives_the_same_scores)
    if not model.seeded:
        checks.append(a_model_that_is_not_seeded_has_no_randomness)
    for each in checks:
        try:
            each(method)
            fault = None
        except Exception as error:
            fault = str(error) if isinstance(error, _Broken) else describe_error(error, files)
        yield each.__name__.replace("_", " "), fault


def check(name: str) -> None:
    """Raise `AssertionError` if a part breaks the contract, as in `check("mine.py:Hinge")`."""
    if faults := [f"{what}: {fault}" for what, fault in outcomes(name) if fault]:
        raise AssertionError("\n".join(faults))
