"""The select stage: choose the epoch on validation data. It is never handed test data."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trainables.blend.model import data_for, state_of_blend
from trainables.blend.weights import MOST_USERS, choose_weights
from trainables.cell.key import selection_key
from trainables.data import HeldOut, LabelledRows, SelectionData, Task
from trainables.diagnostics import measure_for_figures
from trainables.errors import InputError
from trainables.evaluation import evaluate_fully
from trainables.host.device import CPU
from trainables.host.memory import forget_peak_memory, peak_device_memory_mb, peak_memory_mb
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.metrics import SELECTION_METRICS, STORED
from trainables.metrics.lists import TopLists
from trainables.storage.folder import Folder
from trainables.storage.records import Epoch, SelectionResult
from trainables.training.trainer import BestEpoch, Stage, Trainer

OnStageEpoch = Callable[[Stage, list[Epoch]], None]
"""Hears the stage and its epochs so far, after each epoch."""


def ignore_epoch(stage: Stage, history: list[Epoch]) -> None:
    """The `on_epoch` of a caller that does not listen."""


@dataclass(frozen=True)
class Selection:
    """A search trial, and the first stage of a cell. Whichever comes first trains it.

    A trial saves its validation ranks and its best weights, and stops there. A cell also inspects
    that model, for its lists and for what figures show.
    """

    method: Method
    seed: int
    task: Task
    data_hash: str
    select_on: str = ""
    """The metric that chooses the epoch and compares trials. By default the task's usual one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "select_on", self.select_on or SELECTION_METRICS[self.task])
        if self.task == "labelled" and self.method.members:
            raise InputError("a blend ranks items, so it needs --task ranking")

    @cached_property
    def key(self) -> str:
        """The name of the stage's folder."""
        return selection_key(self.method, self.seed, self.task, self.select_on, self.data_hash)

    def folder(self, results: Path) -> Folder:
        """Return this stage's folder within a results folder."""
        return Folder.of_selection(results, self.key)

    def run(
        self,
        data: SelectionData,
        results: Path,
        device: torch.device = CPU,
        on_epoch: OnStageEpoch = ignore_epoch,
        *,
        inspect: bool = False,
    ) -> SelectionResult:
        """Do what is left of the stage, and return its result."""
        if data.fingerprint != self.data_hash:
            raise ValueError("this is not the data that the select stage was defined on")
        folder = self.folder(results)
        with folder.locked(), tuned_for_training():
            if not folder.finished:
                folder.finish(self._train(data, results, device, on_epoch, inspect))
            elif inspect and not folder.selection_result().inspected:
                trainer = self.best_model(data, results, device)
                result = self._ranked(folder.selection_result(), trainer, data, folder, True)
                folder.finish(_inspected(result, trainer, data))
                if self.task == "ranking":
                    folder.weights.unlink(missing_ok=True)
            return folder.selection_result()

    def best_model(self, data: SelectionData, results: Path, device: torch.device) -> Trainer:
        """Return a trainer that holds the finished stage's model at its best epoch."""
        if self.method.members:
            return self._blended(data, results, device)[0]
        folder = self.folder(results)
        weights = folder.weights if folder.weights.exists() else None
        trainer = Trainer(self.method, data.train, self.seed, Stage.SELECT, device, weights=weights)
        if weights is None:  # a search drops its losers' weights; the same seed trains them again
            trainer.train(folder.selection_result().best_epoch, lambda history: None)
        return trainer

    def lists(self, data: SelectionData, results: Path, device: torch.device) -> TopLists:
        """Return the finished stage's validation lists, ranking again if it stored none."""
        if stored := self.folder(results).lists():
            return stored
        trainer, seen = self.best_model(data, results, device), data.train.interactions
        return evaluate_fully(trainer.ranker, seen, data.validation, trainer.device).lists

    def _train(
        self,
        data: SelectionData,
        results: Path,
        device: torch.device,
        on_epoch: OnStageEpoch,
        inspect: bool,
    ) -> SelectionResult:
        forget_peak_memory()
        folder, started, method = self.folder(results), time.perf_counter(), self.method
        chosen: dict[str, Any] = {}
        if method.members:
            trainer, chosen = self._blended(data, results, device)
        else:
            trainer = Trainer(
                method, data.train, self.seed, Stage.SELECT, device, folder.checkpoint
            )
        seconds_before = time.perf_counter() - started - trainer.seconds() if chosen else 0
        best = BestEpoch([], 0, {}, capped=False)  # its ranks will give its scores
        if method.has_epochs or self.task == "labelled":
            watched = _watched(data.validation, method.settings().get("train.watched_users", 0))
            whole = None if watched is data.validation else data.validation
            listener = partial(on_epoch, Stage.SELECT)
            best = trainer.train_until_best(watched, listener, self.select_on, whole)
        result = SelectionResult(
            history=best.history,
            best_epoch=best.best_epoch,
            metrics=best.metrics,
            capped=best.capped,
            learned=trainer.model.eval().describe(),
            inspected=False,
            wall_seconds=0,
            peak_memory_mb=0,
            **({"chosen": chosen} if chosen else {}),
        )
        result = self._ranked(result, trainer, data, folder, with_lists=inspect or bool(chosen))
        # A model without epochs may be far too large to keep for each trial, as EASE is.
        if inspect or not best.history:
            result = _inspected(result, trainer, data)
        if self.task == "labelled" or not result.inspected:  # labelled data tests this model
            trainer.save_weights(folder.weights)
        return result.replace(
            wall_seconds=round(seconds_before + trainer.seconds(), 3),
            peak_memory_mb=peak_memory_mb(),
            peak_device_memory_mb=peak_device_memory_mb(trainer.device),
        )

    def _ranked(
        self,
        result: SelectionResult,
        trainer: Trainer,
        data: SelectionData,
        folder: Folder,
        with_lists: bool,
    ) -> SelectionResult:
        """Store the validation ranks, and return `result` with the scores that they give.

        Labelled data gets no ranks here, since some of its models take minutes to rank a catalogue.
        """
        if self.task == "labelled":
            return result
        seen = data.train.interactions
        validation = evaluate_fully(trainer.ranker, seen, data.validation, trainer.device)
        folder.record_ranks({"validation": validation.ranks})
        if with_lists:  # they are too large to keep for each trial of a search
            folder.record_lists(validation.lists)
        metrics = validation.ranks.scores([*STORED["ranking"], self.select_on])
        return result.replace(metrics=metrics, reach=validation.reach)

    def _blended(
        self, data: SelectionData, results: Path, device: torch.device
    ) -> tuple[Trainer, dict[str, Any]]:
        """Blend the models of the members' own select stages, which never met the validation pairs.

        Return the blend, and the settings that were chosen for it.
        """
        config, models, epochs = self.method.configs()["encoder"], [], []
        for member in self.method.members:
            own = SelectionData(data_for(member, data.train), data.validation)
            seed = self.seed if member.parts["encoder"].cls.seeded else 0
            stage = replace(self, method=member, seed=seed, data_hash=own.fingerprint)
            epochs.append(stage.run(own, results, device).best_epoch)
            with stage.folder(results).locked():  # the member's own cell deletes these weights
                models.append(stage.best_model(own, results, device).ranker)
        chosen = {"encoder.epochs": epochs}
        if not config.weights:
            sample: Any = _watched(data.validation, MOST_USERS)
            choice = choose_weights(
                models, data.train, sample, self.select_on, config.with_trend, device
            )
            chosen |= choice.settings()
        method = self.method.with_settings(chosen)
        weights = state_of_blend(models, method.settings()["encoder.weights"])
        return Trainer(method, data.train, self.seed, Stage.SELECT, device, weights=weights), chosen


def _watched(validation: HeldOut, n_users: int) -> HeldOut:
    """Return the pairs that are scored after each epoch: those of `n_users` users, or all if 0.

    Every seed and every trial watches the same users, so that their curves compare.
    """
    if isinstance(validation, LabelledRows):
        return validation
    users = np.flatnonzero(validation.user_degrees)
    if not 0 < n_users < len(users):
        return validation
    sample = np.random.default_rng(0).choice(users, n_users, replace=False)
    return validation.where(np.isin(validation.users, sample))


def _inspected(result: SelectionResult, trainer: Trainer, data: SelectionData) -> SelectionResult:
    """Return `result` with the measurements for figures."""
    learned = result.learned | measure_for_figures(trainer, data.validation)
    return result.replace(learned=learned, inspected=True)
