"""The one training loop: it builds and fits a model, runs its epochs, and stops them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data import HeldOut, TrainingData
from trainables.encoders import FittedModel, IterativeModel, Model
from trainables.encoders.trend import with_trend
from trainables.errors import Diverged
from trainables.evaluation import evaluate, task_of
from trainables.host.device import CPU
from trainables.host.runtime import seed_everything
from trainables.method import Method
from trainables.metrics import SELECTION_METRICS
from trainables.settings import TrainSettings
from trainables.storage.records import Epoch
from trainables.training.checkpoint import Checkpoint, load_tensors, save_tensors
from trainables.training.step import GradientLearner
from trainables.training.timing import timed

REVISION = 1

OnEpoch = Callable[[list[Epoch]], None]
"""Called with the history so far, after each epoch."""


class Stage(IntEnum):
    """Choosing the number of epochs, or training the tested model. Each has its own draws."""

    SELECT = 0
    FINAL = 1


@dataclass(frozen=True)
class BestEpoch:
    """The epoch that scored best, with its scores. It is 0 for a model that has no epochs."""

    history: list[Epoch]
    best_epoch: int
    metrics: dict[str, float]
    capped: bool
    """The cap came before patience ran out, and the best epoch lies in its last fifth."""


@dataclass(frozen=True)
class OwnLearner:
    """Drives a model that trains its own epochs, in the shape of `GradientLearner`."""

    model: IterativeModel
    steps: int = 1

    @property
    def optimisers(self) -> Sequence[torch.optim.Optimizer]:
        """Every optimiser whose state a checkpoint must hold."""
        return self.model.optimisers

    def train_epoch(self, epochs_done: int, rng: np.random.Generator) -> dict[str, float]:
        """Run the model's epoch, and return its objective as `loss`."""
        return {"loss": torch.as_tensor(self.model.train_epoch(), dtype=torch.float64).item()}


class Trainer:
    """Trains one method on one set of training data.

    The model is ready to score once the trainer is made: fitted, resumed from `checkpoint` if that
    exists, or loaded from the `weights` that `save_weights` wrote. `ranker` is the model with any
    trend.
    """

    def __init__(
        self,
        method: Method,
        data: TrainingData,
        seed: int,
        stage: Stage,
        device: torch.device,
        checkpoint: Path | None = None,
        *,
        weights: Path | dict[str, Tensor] | None = None,
    ) -> None:
        self._made = time.perf_counter()
        configs = method.configs()
        data = data.weighted(configs["time"].recency)
        self.data, self.entropy = data, (seed, int(stage))
        self.checkpoint = Checkpoint(checkpoint) if checkpoint else None
        self.history: list[Epoch] = []
        self.best_state: dict[str, Tensor] = {}

        seed_everything(*self.entropy, 0)
        self.modules = nn.ModuleDict(
            {section: part.cls(configs[section], data) for section, part in method.parts.items()}
        )
        self.model: Any = self.modules["encoder"]
        self.device = device if self.model.uses_gpu else CPU
        self.settings: Any = configs.get("train")
        self.has_epochs = self.settings is not None

        saved = self.checkpoint.read() if self.checkpoint and not weights else None
        self._is_saved = saved is not None
        if weights:
            self._load_model(load_tensors(weights) if isinstance(weights, Path) else weights)
        elif saved is None:
            self._fit()
        elif self.has_epochs:
            self._load_model_and_loss(saved["modules"])
        else:
            self._load_model(saved)  # without epochs, a checkpoint is just the weights
        self.modules.to(self.device)
        model: Any = self.model
        self.ranker: Model = with_trend(model, configs["time"], data).to(self.device)

        if self.has_epochs:
            self.learner = self._make_learner()
            if saved is not None:
                self._resume(saved)
        self._resumed_seconds = self._training_seconds()

    def seconds(self) -> float:
        """Return the time since this trainer was made, plus that of the epochs that it resumed."""
        return round(self._resumed_seconds + time.perf_counter() - self._made, 3)

    def train(self, epochs: int, on_epoch: OnEpoch) -> None:
        """Train for a known number of epochs, scoring nothing. The checkpoint ends up to date."""
        while len(self.history) < epochs:
            self._finish_epoch(self._train_epoch(), on_epoch)
        if self.checkpoint and not self._is_saved:
            self._save(self.checkpoint)

    def train_until_best(
        self,
        watched: HeldOut,
        on_epoch: OnEpoch,
        metric: str | None = None,
        whole: HeldOut | None = None,
    ) -> BestEpoch:
        """Train until `metric` on `watched` stops rising. The model ends at its best epoch.

        If `watched` is a sample of `whole`, its best epoch must also beat the last one on `whole`.
        A falling learning rate favours the last epoch, and a sample's noise can hide that.
        """
        metric = metric or SELECTION_METRICS[task_of(watched)]
        if not self.has_epochs:
            return BestEpoch([], 0, self.score(watched, metric), capped=False)
        cap, patience = self.settings.epochs, self._patience()
        scores = [epoch.metrics[metric] for epoch in self.history]
        while len(scores) < min(cap, max(_best_epoch(scores), self.model.dip_epochs) + patience):
            epoch = self._train_epoch().replace(metrics=self.score(watched, metric))
            scores.append(epoch.metrics[metric])
            if _best_epoch(scores) == len(scores):
                self._keep_best()
            self._finish_epoch(epoch, on_epoch)
        best = _best_epoch(scores)
        if whole is not None and best < len(scores) and self._last_beats_best(whole, metric):
            best = len(scores)
        self.model.load_state_dict(self.best_state)
        self._is_saved = False
        last_fifth = max(2, cap / 5)
        epochs_left = cap - best
        capped = epochs_left < patience and epochs_left < last_fifth
        return BestEpoch(self.history, best, self.history[best - 1].metrics, capped)

    def score(self, held_out: HeldOut, also: str | None = None) -> dict[str, float]:
        """Return the model's usual metrics on `held_out`, and `also` one more."""
        return evaluate(self.ranker, self.data.interactions, held_out, self.device, also)

    def save_weights(self, path: Path) -> None:
        """Write the model's `state_dict`."""
        if self.checkpoint and self._is_saved and not self.has_epochs:
            self.checkpoint.path.replace(path)  # the same content, which may be gigabytes
            self._is_saved = False
        else:
            save_tensors(self._weights(), path)

    def _fit(self) -> None:
        if isinstance(self.model, FittedModel):
            self.model.ensure_fitted(self.data, self.device)

    def _load_model(self, state: dict[str, Tensor]) -> None:
        if "fitted" not in state:
            self._fit()  # release 0.1 saved no result of `fit`, and the same seed gives it again
        self.model.load_state_dict(state)

    def _load_model_and_loss(self, state: dict[str, Tensor]) -> None:
        if "encoder.fitted" not in state:
            self._fit()
        self.modules.load_state_dict(state)

    def _make_learner(self) -> Any:
        if "loss" not in self.modules:
            return OwnLearner(self.model)
        loss: Any = self.modules["loss"]
        return GradientLearner(self.model, loss, self.settings, self.data, self.device)

    def _resume(self, saved: dict[str, Any]) -> None:
        for optimiser, state in zip(self.learner.optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        self.history = [Epoch.model_validate(epoch) for epoch in saved["history"]]
        self.best_state = saved["best"]

    def _patience(self) -> int:
        """Return how many epochs to wait for a better score."""
        if not isinstance(self.settings, TrainSettings):
            return self.settings.patience
        in_steps = math.ceil(self.settings.patience_steps / self.learner.steps)
        return max(self.settings.patience, in_steps)

    def _training_seconds(self) -> float:
        return self.history[-1].seconds if self.history else 0.0

    def _train_epoch(self) -> Epoch:
        done = len(self.history)
        rng = seed_everything(*self.entropy, done + 1)
        self.modules.train()
        terms, seconds = timed(lambda: self._learn(done, rng), self.device)
        loss = terms.pop("loss")
        if not math.isfinite(loss):
            raise Diverged(f"the loss became {loss} in epoch {done + 1}")
        epoch = Epoch(
            epoch=done + 1,
            steps=(done + 1) * self.learner.steps,
            seconds=round(self._training_seconds() + seconds, 4),
            timestamp=round(time.time(), 3),
            loss=loss,
        )
        return epoch.replace(terms=terms) if terms else epoch

    def _learn(self, epochs_done: int, rng: np.random.Generator) -> dict[str, float]:
        """Run an epoch's updates. A loss with vectors then sees them, as ranking would."""
        terms = self.learner.train_epoch(epochs_done, rng)
        loss: Any = getattr(self.modules, "loss", None)
        if loss is not None and loss.needs_vectors:
            with torch.no_grad():
                loss.end_epoch(epochs_done + 1, lambda: self.model.eval().all_vectors())
        return terms

    def _finish_epoch(self, epoch: Epoch, on_epoch: OnEpoch) -> None:
        self.history.append(epoch)
        self._is_saved = False
        if self.checkpoint and self.checkpoint.is_due:
            self._save(self.checkpoint)
        on_epoch(self.history)

    def _last_beats_best(self, held_out: HeldOut, metric: str) -> bool:
        """Compare the model as it is with `best_state`, and leave the better in `best_state`."""
        earlier = self.best_state
        self._keep_best()
        last_score = self.score(held_out, metric)[metric]
        self.model.load_state_dict(earlier)
        if last_score > self.score(held_out, metric)[metric]:
            return True
        self.best_state = earlier
        return False

    def _keep_best(self) -> None:
        self.best_state = {}  # let the old copy go before the new one is made
        self.best_state = {name: value.clone() for name, value in self.model.state_dict().items()}

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.cpu() for name, value in self.model.state_dict().items()}

    def _save(self, checkpoint: Checkpoint) -> None:
        if self.has_epochs:
            state = {
                "modules": self.modules.state_dict(),
                "optimisers": [optimiser.state_dict() for optimiser in self.learner.optimisers],
                "history": [epoch.as_json() for epoch in self.history],
                "best": self.best_state,
            }
            checkpoint.write(state)
        else:
            checkpoint.write(self._weights(), durable=True)  # it may become the weights file
        self._is_saved = True


def _best_epoch(scores: list[float]) -> int:
    """Return the first epoch with the highest score, counted from 1, or 0 if there is none."""
    return scores.index(max(scores)) + 1 if scores else 0
