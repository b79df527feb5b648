"""When a trial is given up."""

import math

import optuna

from trainables.method import Method

_FIRST_EPOCH, _FIRST_STEPS, _KEPT_ONE_IN = 2, 75, 3


def pruner(method: Method, pairs: int) -> optuna.pruners.BasePruner:
    """Successive halving. The first cut waits for some steps, however short an epoch is."""
    steps_an_epoch = math.ceil(pairs / method.settings()["train.batch_size"])
    first = max(_FIRST_EPOCH, math.ceil(_FIRST_STEPS / steps_an_epoch))
    return optuna.pruners.SuccessiveHalvingPruner(first, _KEPT_ONE_IN)


def should_prune(trial: optuna.Trial, scores: list[float], reported: int) -> bool:
    """Report the best score so far for each epoch after `reported`, until one is pruned."""
    if reported and trial.should_prune():  # the driver may have died before acting on it
        return True
    for epoch in range(reported + 1, len(scores) + 1):
        trial.report(max(scores[:epoch]), epoch)
        if trial.should_prune():
            return True
    return False
