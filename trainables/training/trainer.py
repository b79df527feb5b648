"""The one training loop: epochs, stopping and the checkpoint."""

import io
import logging
import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from trainables.data import HeldOut, TrainingData
from trainables.errors import Diverged
from trainables.evaluation import evaluate, selection_score
from trainables.host.runtime import seed_everything
from trainables.losses import Loss
from trainables.method import Method
from trainables.settings import TrainSettings
from trainables.storage.files import replacing
from trainables.training.step import GradientLearner

REVISION = 1

Epoch = dict[str, Any]
"""epoch, steps and seconds so far, timestamp, loss, and `metrics` if the epoch was scored."""
OnEpoch = Callable[[list[Epoch]], None]


class Stage(IntEnum):
    SELECT = 0
    FINAL = 1


@dataclass(frozen=True)
class Choice:
    history: list[Epoch]
    best_epoch: int
    metrics: dict[str, float]
    capped: bool
    """The cap came before patience ran out, and the best epoch lies in its last fifth."""


class Trainer:
    """Trains one method on one set of training data, resuming from `checkpoint` if it exists."""

    def __init__(
        self,
        method: Method,
        data: TrainingData,
        seed: int,
        stage: Stage,
        device: torch.device,
        checkpoint: Path | None = None,
    ) -> None:
        self.data, self.entropy, self.device = data, (seed, int(stage)), device
        self.checkpoint, self._made = checkpoint, time.perf_counter()
        self.history: list[Epoch] = []
        self.best_state: dict[str, Tensor] = {}
        seed_everything(*self.entropy, 0)
        configs = method.configs()
        self.modules = nn.ModuleDict(
            {section: part.cls(configs[section], data) for section, part in method.parts.items()}
        ).to(device)
        self.model: Any = self.modules["encoder"]
        self.trains = method.loss is not None
        if self.trains:
            self.settings: TrainSettings = configs["train"]
            loss = cast(Loss, self.modules["loss"])
            self.learner = GradientLearner(self.model, loss, self.settings, data, device)
            self._resume()
        self._resumed_seconds = self._training_seconds()

    def seconds(self) -> float:
        """Since this trainer was made, and the epochs that its checkpoint already held."""
        return round(self._resumed_seconds + time.perf_counter() - self._made, 3)

    def train(self, epochs: int, on_epoch: OnEpoch) -> None:
        """Train for a known number of epochs, scoring nothing."""
        while len(self.history) < epochs:
            self.history.append(self._epoch())
            self._save()
            on_epoch(self.history)

    def train_until_best(self, watched: HeldOut, on_epoch: OnEpoch) -> Choice:
        """Train until the score on `watched` stops rising. The model ends at its best epoch."""
        if not self.trains:
            return Choice([], 0, self.score(watched), capped=False)
        settings = self.settings
        patience = max(settings.patience, math.ceil(settings.patience_steps / self.learner.steps))
        while len(self.history) < min(settings.epochs, self._best_epoch() + patience):
            self.history.append(self._epoch() | {"metrics": self.score(watched)})
            if self._best_epoch() == len(self.history):
                state = self.model.state_dict()
                self.best_state = {name: value.clone() for name, value in state.items()}
            self._save()
            on_epoch(self.history)
        self.model.load_state_dict(self.best_state)
        best = self._best_epoch()
        capped = settings.epochs - best < min(patience, max(2, settings.epochs / 5))
        return Choice(self.history, best, self.history[best - 1]["metrics"], capped)

    def score(self, held_out: HeldOut) -> dict[str, float]:
        return evaluate(self.model, self.data.interactions, held_out, self.device)

    def save_weights(self, path: Path) -> None:
        _save_tensors({name: value.cpu() for name, value in self.model.state_dict().items()}, path)

    def load_weights(self, path: Path) -> None:
        self.model.load_state_dict(torch.load(path, map_location=self.device, weights_only=True))

    def _training_seconds(self) -> float:
        return self.history[-1]["seconds"] if self.history else 0.0

    def _best_epoch(self) -> int:
        scores = [selection_score(epoch["metrics"]) for epoch in self.history]
        return scores.index(max(scores)) + 1 if scores else 0

    def _epoch(self) -> Epoch:
        started, done, steps = time.perf_counter(), len(self.history), self.learner.steps
        rng = seed_everything(*self.entropy, done + 1)
        self.modules.train()
        terms = self.learner.train_epoch(done, rng)
        loss = terms.pop("loss")
        if not math.isfinite(loss):
            raise Diverged(f"the loss became {loss} in epoch {done + 1}")
        return {
            "epoch": done + 1,
            "steps": (done + 1) * steps,
            "seconds": round(self._training_seconds() + time.perf_counter() - started, 4),
            "timestamp": round(time.time(), 3),
            "loss": loss,
            **({"terms": terms} if terms else {}),
        }

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        state = {
            "modules": self.modules.state_dict(),
            "optimisers": [each.state_dict() for each in self.learner.optimisers],
            "history": self.history,
            "best": self.best_state,
        }
        # A checkpoint lost to a power cut costs only time, so it is not worth a sync an epoch.
        _save_tensors(state, self.checkpoint, durable=False)

    def _resume(self) -> None:
        if self.checkpoint is None or not self.checkpoint.exists():
            return
        if not is_whole(self.checkpoint):
            logging.getLogger(__name__).warning(
                "%s is cut short or damaged, so its stage starts again", self.checkpoint
            )
            return
        state = torch.load(self.checkpoint, map_location=self.device, weights_only=True)
        self.modules.load_state_dict(state["modules"])
        for optimiser, stored in zip(self.learner.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(stored)
        self.history, self.best_state = state["history"], state["best"]


def _save_tensors(state: dict[str, Any], path: Path, *, durable: bool = True) -> None:
    # torch reports a full disk as an obscure RuntimeError; a plain write names the cause.
    buffer = io.BytesIO()
    torch.save(state, buffer)
    with replacing(path, durable=durable) as file:
        file.write(buffer.getbuffer())


def is_whole(tensors: Path) -> bool:
    try:
        with zipfile.ZipFile(tensors) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
