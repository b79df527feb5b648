"""Losses that go wrong in the ways that a machine, or a careless plug-in, does."""

import os
import sys
import time
from pathlib import Path

import torch

from trainables.losses import Loss

LEAKED = []


class Sound(Loss):
    class Config(Loss.Config):
        margin: float = 0.5

    ranges = {"margin": {"low": 0.1, "high": 1.0}}

    def forward(self, output, batch):
        self.misbehave()
        scores = output.users @ output.items.T
        return (self.config.margin + scores - scores.diagonal()[:, None]).relu().mean()

    def misbehave(self):
        if log := os.environ.get("PROCESS_LOG"):
            Path(log, type(self).__name__).write_text(str(os.getpid()))


class Exits(Sound):
    def misbehave(self):
        sys.exit()


class Aborts(Sound):
    def misbehave(self):
        os.abort()


class Hangs(Sound):
    def misbehave(self):
        time.sleep(int(os.environ.get("HANG_SECONDS", 600)))


class Leaks(Sound):
    """Keeps 400 MB for each stage that it trains."""

    def misbehave(self):
        super().misbehave()
        if not hasattr(self, "has_leaked"):
            self.has_leaked = True
            LEAKED.append(torch.ones(100_000_000))


class OnABadMachine(Sound):
    """Raises $FAULT, as torch words it."""

    def misbehave(self):
        if fault := os.environ.get("FAULT"):
            raise RuntimeError(fault)


class LargeByDefault(Sound):
    """Only its first trial, with the default margin, runs out of memory."""

    def misbehave(self):
        if self.config.margin == 0.5:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 90.00 GiB")
