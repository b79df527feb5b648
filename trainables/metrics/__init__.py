"""Every metric's name, title and formula. Nothing here imports torch, so reports can use it.

A metric is one function in `accuracy.py` or `lists.py`, and is named `NAME_at_K`. Cells store their
ranks and lists, so a new metric retrains nothing.
"""

import re
from typing import NamedTuple

from trainables.data import Task
from trainables.errors import InputError, match_name
from trainables.metrics.accuracy import FORMULAS, MAX_RANK
from trainables.metrics.accuracy import Formula as Formula
from trainables.metrics.accuracy import Ranks as Ranks
from trainables.metrics.accuracy import is_ranking as is_ranking
from trainables.metrics.lists import LIST_FORMULAS, LIST_LENGTH

POOLED = {"auc": "AUC", "f1": "F1", "f1_fixed": "F1 at 0.5"}
"""The titles of the labelled task's own metrics, which come from scores and not from ranks."""

COSTS = {"seconds": "Seconds", "memory": "Peak MB"}
"""The titles of what a cell cost, which a table can show as it shows a metric."""

STORED: dict[Task, tuple[str, ...]] = {
    "ranking": tuple(f"{name}_at_{k}" for k in (5, 10, 20, 50) for name in ("recall", "ndcg")),
    "labelled": (*POOLED, *(f"recall_at_{k}" for k in (5, 10, 20, 50, 100))),
}
"""What `result.json` holds. Reports compute the other metrics from the ranks."""

DEFAULT_COLUMNS: dict[Task, list[str]] = {
    "ranking": ["recall_at_20", "ndcg_at_20"],
    "labelled": ["auc", "f1", "f1_fixed"],
}
"""What a table shows if its study names no metrics."""

SELECTION_METRICS: dict[Task, str] = {"ranking": "recall_at_20", "labelled": "auc"}
"""What chooses epochs and trials, unless `--select-on` names another metric."""

HEADLINE = ("recall_at_20", "ndcg_at_20", "auc", "f1")
"""What MLflow shows as columns and curves."""


class Look(NamedTuple):
    """How a table shows a metric."""

    title: str
    lower_is_better: bool = False
    decimals: int = 4

    def text(self, value: float, sign: str = "") -> str:
        """Return a value with the metric's decimals. A `sign` of "+" prints either sign."""
        return f"{value:{sign}z.{self.decimals}f}"


def is_own(metric: str) -> bool:
    """Return whether a metric is a user's function, named as `file.py:function`."""
    return ":" in metric


def is_of_lists(metric: str) -> bool:
    """Return whether a metric needs the stored top lists."""
    return is_own(metric) or family(metric) in LIST_FORMULAS


def family(metric: str) -> str:
    """Return a metric's name without its K."""
    return metric.rpartition("_at_")[0]


def cutoff(metric: str) -> int:
    """Return the K of a metric."""
    return int(metric.rpartition("_at_")[2])


def metric_look(metric: str) -> Look:
    """Return a metric's title, direction and number of decimals."""
    if is_own(metric):
        return Look(metric.rpartition(":")[2])
    if is_ranking(metric):
        return Look(f"{FORMULAS[family(metric)].title}@{cutoff(metric)}")
    if formula := LIST_FORMULAS.get(family(metric)):
        return Look(f"{formula.title}@{cutoff(metric)}", formula.lower_is_better, formula.decimals)
    if metric in COSTS:
        return Look(COSTS[metric], lower_is_better=True, decimals=1 if metric == "seconds" else 0)
    return Look(POOLED.get(metric, metric))


def metric_title(metric: str) -> str:
    """Return a metric's name as tables and figures print it."""
    return metric_look(metric).title


def match_metric(name: str, task: Task | None = None) -> str:
    """Return the standard spelling of a metric, or raise `InputError` if the task lacks it."""
    name = name.strip()
    if is_own(name):
        return name
    typed = re.fullmatch(r"(.+?)(?:_at_|@)([0-9]{1,9})", name, re.IGNORECASE)
    k = int(typed[2]) if typed else 20
    known = [*(f"{each}_at_{k}" for each in (*FORMULAS, *LIST_FORMULAS)), *COSTS]
    if task != "ranking":
        known += POOLED
    kind = f"metric for a {task} task:" if task else "metric"
    metric = match_name(kind, f"{typed[1]}_at_{k}" if typed else name, known)
    deepest = LIST_LENGTH if is_of_lists(metric) else MAX_RANK
    if not 1 <= k <= deepest:
        raise InputError(f"the K of the metric {name!r} must be from 1 to {deepest}")
    return metric


def match_selection_metric(name: str | None, task: Task) -> str:
    """Return the metric that chooses epochs and trials, refusing one that epochs do not measure."""
    if name is None:
        return SELECTION_METRICS[task]
    metric = match_metric(name, task)
    if task == "ranking" and not is_ranking(metric):
        choices = ", ".join(f"{each}_at_K" for each in FORMULAS)
    elif task == "labelled" and metric not in POOLED:
        choices = ", ".join(POOLED)
    else:
        return metric
    raise InputError(f"{name} cannot choose epochs in a {task} task; select on one of {choices}")
