"""Models and losses as a user would write them, and some that go wrong."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn

from trainables.batch import Vectors
from trainables.encoders import DotProductModel, IterativeModel, Model, TrainableModel
from trainables.encoders.collaborative.mf import MF
from trainables.losses import Loss


class PairScorer(TrainableModel):
    """Has no vectors to give: its score passes each pair through a network."""

    def __init__(self, config, data):
        super().__init__(config, data)
        self.users, self.items = nn.Embedding(data.n_users, 8), nn.Embedding(data.n_items, 8)
        self.network = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

    def score_pairs(self, users, items):
        user, item = self.users(users), self.items(items)
        return self.network(torch.cat([user * item, item], dim=1))[:, 0]


class Hooked(MF):
    """Uses every hook: per-epoch state, a loss term of its own, and torch's generator."""

    def __init__(self, config, data):
        super().__init__(config, data)
        self.register_buffer("epochs", torch.zeros(()))
        self.pulled = nn.Parameter(torch.zeros(()))

    def start_epoch(self):
        self.epochs += 1

    def own_loss(self, batch):
        return (self.pulled - self.epochs - torch.rand(())) ** 2


class ALS(IterativeModel, DotProductModel):
    """Alternating least squares: it has epochs and vectors, but no loss and no gradient."""

    class Config(DotProductModel.Config):
        dim: int = 6
        ridge: float = 1.0

    ranges = {"ridge": {"low": 0.1, "high": 10, "log": True}}
    uses_gpu = False

    def __init__(self, config, data):
        super().__init__(config, data)
        self.seen = torch.tensor(data.interactions.matrix().toarray())
        self.register_buffer("users", torch.zeros(data.n_users, config.dim))
        self.register_buffer("items", torch.randn(data.n_items, config.dim))

    def solve(self, seen, other):
        gram = other.T @ other + self.config.ridge * torch.eye(self.config.dim)
        return torch.linalg.solve(gram, seen @ other, left=False)

    def train_epoch(self):
        self.users = self.solve(self.seen, self.items)
        self.items = self.solve(self.seen.T, self.users)
        lengths = self.users.square().sum() + self.items.square().sum()
        return (self.seen - self.users @ self.items.T).square().sum() + self.config.ridge * lengths

    def embed(self, users, items):
        return Vectors(self.users[users], self.items[items])


class Constant(Model):
    def scorer(self):
        return lambda users: torch.ones(len(users), self.n_items)


class NotANumber(MF):
    def embed(self, users, items):
        vectors = super().embed(users, items)
        return vectors._replace(items=vectors.items * torch.nan)


class Hinge(Loss):
    class Config(Loss.Config):
        margin: float = 0.5

    def forward(self, output, batch):
        scores = output.users @ output.items.T
        return (self.config.margin + scores - scores.diagonal()[:, None]).relu().mean()


class Raises(Loss):
    def forward(self, output, batch):
        raise RuntimeError("a fault in the user's loss")


class Held(Hinge):
    """From its third step, it waits while the folder `signals` holds a file named `hold`.

    Meanwhile it leaves a file there that names its node and its process.
    """

    class Config(Hinge.Config):
        signals: str = ""

    steps = 0

    def forward(self, output, batch):
        self.steps += 1
        signals = Path(self.config.signals)
        while self.steps > 2 and (signals / "hold").exists():
            (signals / f"{os.environ.get('NODE_NAME', 'local')}.{os.getpid()}").touch()
            time.sleep(0.05)
        return super().forward(output, batch)


class Killed(Hinge):
    """Dies as a process does when the system runs out of memory."""

    def forward(self, output, batch):
        os.kill(os.getpid(), signal.SIGKILL)


class TooLarge(Hinge):
    def forward(self, output, batch):
        return torch.empty(2**50).sum()


class Unusual(Hinge):
    """Has a key that RCL has too, one with a capital, and one that may be None."""

    class Config(Hinge.Config):
        gamma: float = 0.5
        topK: int = 5
        floor: float | None = None


class Flaky(Hinge):
    def forward(self, output, batch):
        if os.environ.get("NO_MEMORY"):
            raise torch.OutOfMemoryError
        return super().forward(output, batch)
