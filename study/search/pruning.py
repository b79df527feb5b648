"""When a trial is given up."""

import math
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from trainables.data import TrainingData
from trainables.method import Method

_FIRST_EPOCH, _KEPT_ONE_IN = 2, 3
_LEADERS, _FIRST_SHARE = 3, 1 / 3


class Pruner(optuna.pruners.BasePruner):
    """Judges each trial by its own settings, which the search may have changed.

    At a constant learning rate it uses successive halving. A falling rate brings much of its gain
    at the end, so there a trial is compared with others at the same share of their schedules.
    """

    def __init__(self, method: Method, data: TrainingData) -> None:
        self._method, self._data = method, data

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if not self._method.has_epochs:
            return False
        method = self._method_of(trial)
        dip = method.parts["encoder"].cls.dip_epochs
        if (trial.last_step or 0) < dip:
            return False
        if schedule := _falling_schedule(method):
            return self._cannot_catch_up(trial, schedule, study.get_trials(deepcopy=False))
        # Like stopping, the first cut waits for a slow starter's steps.
        steps = method.settings().get("train.patience_steps", 0)
        first_cut = max(_FIRST_EPOCH, dip, math.ceil(steps / method.steps_an_epoch(self._data)))
        return optuna.pruners.SuccessiveHalvingPruner(first_cut, _KEPT_ONE_IN).prune(study, trial)

    def _method_of(self, trial: FrozenTrial) -> Method:
        return self._method.with_settings(trial.user_attrs["values"])

    def _cannot_catch_up(
        self, trial: FrozenTrial, schedule: int, trials: Sequence[FrozenTrial]
    ) -> bool:
        """Tell whether it would trail the leaders even with the most that one gained from here."""
        epoch = trial.last_step or 0
        share = epoch / schedule
        complete = [each for each in trials if each.state == TrialState.COMPLETE]
        if not _FIRST_SHARE <= share < 1 or len(complete) < _LEADERS:
            return False
        leaders = sorted(complete, key=lambda each: each.values[0])[-_LEADERS:]
        gain = max(each.values[0] - self._score_at(each, share) for each in leaders)
        return trial.intermediate_values[epoch] + gain < leaders[0].values[0]

    def _score_at(self, trial: FrozenTrial, share: float) -> float:
        """Return a finished trial's best score after this share of its training."""
        epochs, scores = zip(*sorted(trial.intermediate_values.items()), strict=True)
        schedule = _falling_schedule(self._method_of(trial)) or epochs[-1]
        return float(np.interp(share * schedule, [0, *epochs], [0, *scores]))


def _falling_schedule(method: Method) -> int | None:
    """Return the epochs over which the learning rate falls, or None if it is constant."""
    settings = method.settings()
    return (
        None
        if settings.get("train.schedule", "constant") == "constant"
        else settings["train.epochs"]
    )


def should_prune(trial: optuna.Trial, scores: list[float], reported: int) -> bool:
    """Report the best score so far for each epoch after `reported`, until one is pruned."""
    if reported and trial.should_prune():  # the driver may have died before acting on it
        return True
    for epoch in range(reported + 1, len(scores) + 1):
        trial.report(max(scores[:epoch]), epoch)
        if trial.should_prune():
            return True
    return False
