"""The next settings to try."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from search_spaces.schema.ranges import Range
from study.search.search import Search
from trainables.errors import InputError
from trainables.storage.files import content_key

optuna.logging.set_verbosity(optuna.logging.ERROR)

_TPE_ATTEMPTS, _RANDOM_ATTEMPTS = 5, 1000


def distribution(span: Range, whole: bool = False) -> BaseDistribution:
    if span.choices:
        return CategoricalDistribution(span.choices)
    low, high = span.extremes
    if whole:
        return IntDistribution(int(low), int(high), span.log)
    return FloatDistribution(low, high, span.log)


def distributions(search: Search) -> dict[str, BaseDistribution]:
    settings = search.method.settings()
    return {
        key: distribution(span, whole=type(settings[key]) is int)
        for key, span in search.ranges.items()
    }


def propose(search: Search, trials: Sequence[FrozenTrial]) -> dict[str, Any] | None:
    """The defaults first, then TPE's choice. None once every point of the space was tried."""
    if not trials:
        return _effective_values(search, search.method.settings().__getitem__)
    tried = [trial.user_attrs["values"] for trial in trials]
    for attempt in range(_TPE_ATTEMPTS + _RANDOM_ATTEMPTS):
        # A seed for each trial, so that a resumed search does not draw its first points again.
        seed = int(content_key([search.seed, len(trials), attempt])[:8], 16)
        if attempt < _TPE_ATTEMPTS:
            values = _draw(search, optuna.samplers.TPESampler(seed=seed), trials)
        else:
            values = _draw(search, optuna.samplers.RandomSampler(seed), [])
        if values is not None and values not in tried:
            return values
    return None


def _draw(
    search: Search, sampler: optuna.samplers.BaseSampler, trials: Sequence[FrozenTrial]
) -> dict[str, Any] | None:
    """Asks a copy of the study, so that a point that is refused leaves no trace."""
    copy = optuna.create_study(direction="maximize", sampler=sampler)
    copy.add_trials(trials)
    drawn: Mapping[str, Any] = copy.ask(distributions(search)).params
    try:
        return _effective_values(search, lambda key: _rounded(drawn[key], search.ranges[key]))
    except InputError:  # values that each lie in range but do not go together
        return None


def _rounded(value: Any, span: Range) -> Any:
    """Three digits are all that a validation score can tell apart, and they read well."""
    short = float(f"{value:.3g}") if isinstance(value, float) and not span.choices else value
    return short if span.holds(short) else value


def _effective_values(search: Search, value_of: Callable[[str], Any]) -> dict[str, Any]:
    values = {key: value_of(key) for key in search.ranges}
    effective = search.method.with_settings(values).effective_settings()
    return {key: value for key, value in values.items() if key in effective}
