"""Trainers for tests."""

import numpy as np

from trainables.data import Interactions, TrainingData
from trainables.host.device import CPU
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer


def trainer_of(encoder, loss, settings, data, device=CPU, seed=0, **files):
    """A select stage's trainer. `data` is training data, or just its interactions."""
    data = TrainingData(data) if isinstance(data, Interactions) else data
    return Trainer(Method(encoder, loss, settings), data, seed, Stage.SELECT, device, **files)


def first_batch(trainer):
    return next(trainer.learner.sampler.epoch(np.random.default_rng(0), trainer.device))


def ignore(history):
    pass
