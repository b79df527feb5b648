"""How much each setting mattered in a search."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna

from search_spaces.schema.ranges import Range
from study.search.proposals import distribution

_FEWEST_TRIALS = 4


def importances(ranges: Mapping[str, Range], trials: Sequence[dict[str, Any]]) -> dict[str, float]:
    """Pruned trials count at their last score: they show which settings do badly."""
    if len(trials) < _FEWEST_TRIALS:
        return {}
    study = optuna.create_study(direction="maximize")
    for trial in trials:
        params = {key: value for key, value in trial["values"].items() if ranges[key].holds(value)}
        spans = {key: distribution(ranges[key]) for key in params}
        study.add_trial(
            optuna.create_trial(params=params, distributions=spans, value=trial["value"])
        )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        found = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in found.items()}
