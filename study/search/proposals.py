"""The next settings to try."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from search_spaces.schema.ranges import Range
from study.search.importance import distribution
from study.search.search import Search
from trainables.errors import InputError
from trainables.storage.files import content_key

_TPE_ATTEMPTS, _RANDOM_ATTEMPTS = 5, 1000
RANDOM_TRIALS = 10
"""The first trials need no results, so they can all run at once."""
_RESULTS_FOR_TPE = 5
_ALWAYS_AT_ONCE = 4
_STEP = 0.5


def distributions(search: Search) -> dict[str, BaseDistribution]:
    """Return Optuna's distribution for each searched setting."""
    settings = search.method.settings()
    return {
        key: distribution(span, whole=type(settings[key]) is int)
        for key, span in search.ranges.items()
    }


def may_propose(trials: Sequence[FrozenTrial], running: int, budget: int) -> bool:
    """Tell whether a new trial should start now, or wait for the results of `running` ones.

    TPE learns only from trials that have ended. If all started at once, all would be random.
    """
    if len(trials) >= budget:
        return False
    if len(trials) < RANDOM_TRIALS:
        return True
    if not running:  # if none has ended, the machine failed them all, and would fail more
        return any(trial.state != TrialState.RUNNING for trial in trials)
    results = sum(trial.state in (TrialState.COMPLETE, TrialState.PRUNED) for trial in trials)
    at_once = max(_ALWAYS_AT_ONCE, min(budget // 4, 2 * results))
    return results >= _RESULTS_FOR_TPE and running < at_once


def propose(
    search: Search, trials: Sequence[FrozenTrial], declined: Sequence[dict[str, Any]] = ()
) -> dict[str, Any] | None:
    """Return the defaults, then random points, then TPE's choices. None once all were tried."""
    if not trials:
        return _effective_values(search, search.method.settings().__getitem__)
    tried = [*declined, *(trial.user_attrs["values"] for trial in trials)]
    start_up = RANDOM_TRIALS if len(trials) < RANDOM_TRIALS else _RESULTS_FOR_TPE
    for attempt in range(_TPE_ATTEMPTS + _RANDOM_ATTEMPTS):
        # A seed for each trial, so that a resumed search does not draw its first points again.
        seed = int(content_key([search.seed, len(trials), attempt])[:8], 16)
        if attempt < _TPE_ATTEMPTS:
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=start_up)
            values = _draw(search, sampler, trials, near=_centre(search, trials), seed=seed)
        else:
            values = _draw(search, optuna.samplers.RandomSampler(seed), [])
        if values is not None and values not in tried:
            return values
    return None


def _centre(search: Search, trials: Sequence[FrozenTrial]) -> dict[str, Any] | None:
    """Return the best settings so far, if this trial is to stay near them."""
    if not search.starts_nearby or len(trials) >= RANDOM_TRIALS:
        return None
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    best = max(complete, key=lambda trial: trial.values[0], default=trials[0])
    return search.method.settings() | best.user_attrs["values"]


def _towards(
    centre: Mapping[str, Any], drawn: Mapping[str, Any], ranges: Mapping[str, Range], seed: int
) -> dict[str, Any]:
    """Move a few of `centre`'s settings part of the way to the drawn ones."""
    moved = {key: centre[key] for key in drawn}
    for key in random.Random(seed).sample(sorted(drawn), math.ceil(len(drawn) / 3)):
        old, new, span = centre[key], drawn[key], ranges[key]
        if span.choices or not span.holds(old):
            moved[key] = new
            continue
        value = old * (new / old) ** _STEP if span.log else old + (new - old) * _STEP
        moved[key] = round(value) if isinstance(new, int) else value
    return moved


def _draw(
    search: Search,
    sampler: optuna.samplers.BaseSampler,
    trials: Sequence[FrozenTrial],
    near: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> dict[str, Any] | None:
    """Draw a point from a copy of the study, so that one that is refused leaves no trace."""
    copy = optuna.create_study(direction="maximize", sampler=sampler)
    copy.add_trials(trials)
    drawn: Mapping[str, Any] = copy.ask(distributions(search)).params
    if near:
        drawn = _towards(near, drawn, search.ranges, seed)
    try:
        return _effective_values(search, lambda key: _rounded(drawn[key], search.ranges[key]))
    except InputError:  # values that each lie in range but do not go together
        return None


def _rounded(value: Any, span: Range) -> Any:
    """Round to three digits, which are all that a validation score can tell apart."""
    short = float(f"{value:.3g}") if isinstance(value, float) and not span.choices else value
    return short if span.holds(short) else value


def _effective_values(search: Search, value_of: Callable[[str], Any]) -> dict[str, Any]:
    values = {key: value_of(key) for key in search.ranges}
    effective = search.method.with_settings(values).effective_settings()
    return {key: value for key, value in values.items() if key in effective}
