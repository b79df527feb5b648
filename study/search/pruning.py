"""When a trial is given up."""

import math

import optuna

from trainables.data import Interactions
from trainables.method import Method

_FIRST_EPOCH, _KEPT_ONE_IN = 2, 3


def pruner(method: Method, pairs: Interactions) -> optuna.pruners.BasePruner:
    """Successive halving. Like stopping, its first cut waits for a slow starter's steps."""
    if method.loss is None:
        return optuna.pruners.NopPruner()
    settings, loss = method.settings(), method.parts["loss"].cls
    rows = pairs.n_users if loss.batch_kind == "users" else len(pairs)
    steps_an_epoch = math.ceil(rows / settings["train.batch_size"])
    first = math.ceil(settings["train.patience_steps"] / steps_an_epoch)
    return optuna.pruners.SuccessiveHalvingPruner(max(_FIRST_EPOCH, first), _KEPT_ONE_IN)


def should_prune(trial: optuna.Trial, scores: list[float], reported: int) -> bool:
    """Report the best score so far for each epoch after `reported`, until one is pruned."""
    if reported and trial.should_prune():  # the driver may have died before acting on it
        return True
    for epoch in range(reported + 1, len(scores) + 1):
        trial.report(max(scores[:epoch]), epoch)
        if trial.should_prune():
            return True
    return False
