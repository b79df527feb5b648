"""How much each setting mattered in a search."""

import warnings
from collections.abc import Mapping, Sequence

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from search_spaces.schema.ranges import Range
from study.results.records import TrialRecord

optuna.logging.set_verbosity(optuna.logging.ERROR)

_FEWEST_TRIALS = 4


def distribution(span: Range, whole: bool = False) -> BaseDistribution:
    """Return a range as Optuna's distribution, of integers if `whole`."""
    if span.choices:
        return CategoricalDistribution(span.choices)
    low, high = span.extremes
    if whole:
        return IntDistribution(int(low), int(high), span.log)
    return FloatDistribution(low, high, span.log)


def importances(ranges: Mapping[str, Range], trials: Sequence[TrialRecord]) -> dict[str, float]:
    """Return each setting's share of the importance, by PED-ANOVA, or nothing for few trials.

    Pruned trials count at their last score: they show which settings do badly.
    """
    if len(trials) < _FEWEST_TRIALS:
        return {}
    study = optuna.create_study(direction="maximize")
    for trial in trials:
        params = {key: value for key, value in trial.values.items() if ranges[key].holds(value)}
        spans = {key: distribution(ranges[key]) for key in params}
        study.add_trial(optuna.create_trial(params=params, distributions=spans, value=trial.value))
    # Optuna warns that the method is experimental, and that few trials give a rough estimate.
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        found = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in found.items()}
