"""What MLflow's UI shows first: the columns, filters and charts, in the form that it saves them."""

import json
from collections.abc import Sequence
from typing import Any

from study.results.records import SearchRecord
from study.tracking.runs import Experiment
from study.tracking.store import Store
from trainables.metrics import HEADLINE, SELECTION_METRICS

View = dict[str, Any]
_SAVED_VIEW = "mlflow.sharedViewState."
_RUN_NAME = "attributes.`Run Name`"


def save_view(store: Store, experiment: Experiment, key: str, name: str, view: View) -> None:
    """List the view in an experiment's menu of views."""
    saved = {"name": name, "createdAt": 0, "state": json.dumps(view)}
    store.tag_experiment(experiment, _SAVED_VIEW + key, json.dumps(saved))


def scores_view() -> View:
    """Return the view of a dataset's cells and searches. MLflow's own hides every metric."""
    validation = [f"validation_{name}" for name in SELECTION_METRICS.values()]
    live = [f"curve/{name}" for name in validation]  # all that a cell has while it trains
    columns = _columns("metrics", [*HEADLINE, *validation, *live, "best_epoch"])
    columns += _columns("tags", ["winner", "studies", "recipe", "error"])
    return _showing(columns) | {"searchFilter": "tags.kind != 'trial'"}


def trials_view(search: SearchRecord) -> View:
    """Return the view of a search's trials, best first, with charts of their settings."""
    score = f"validation_{search.metric}"
    # A chart leaves out a trial that lacks one of its settings.
    common = [key for key in search.ranges if all(key in each.values for each in search.trials)]
    numeric = [key for key in common if not search.ranges[key].choices]
    on_score = {"key": score, "type": "METRIC"}
    charts: list[dict[str, Any]] = [
        {"type": "PARALLEL", "selectedParams": common, "selectedMetrics": [score]},
        {"type": "SCATTER", "xaxis": {"key": "trial", "type": "PARAM"}, "yaxis": on_score},
    ]
    if len(numeric) > 1:
        x, y = ({"key": key, "type": "PARAM"} for key in numeric[:2])
        charts.append({"type": "CONTOUR", "xaxis": x, "yaxis": y, "zaxis": on_score})
    place = {"metricSectionId": "search", "runsCountToCompare": max(100, len(search.trials))}
    columns = _columns("metrics", [score]) + _columns("tags", ["state"])
    return _showing(columns + _columns("params", list(search.ranges))) | {
        "searchFilter": f"tags.kind = 'trial' and tags.search = '{search.key}'",
        "orderByKey": f"metrics.`{score}`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,  # which keeps our section first
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1}],
        "compareRunCharts": [chart | place | {"uuid": chart["type"]} for chart in charts],
    }


def runs_address(experiment: str, view: str | None = None) -> str:
    """Return the address of an experiment's runs within the UI, perhaps in a saved view."""
    address = f"#/experiments/{experiment}/runs?workflowType=machine_learning"
    return f"{address}&viewStateShareKey={view}" if view else address


def _showing(columns: list[str]) -> View:
    widths = {_RUN_NAME: 340, "tags.`error`": 500} | {
        each: 200 for each in columns if "validation" in each
    }
    return {
        "selectedColumns": columns,
        "columnOrder": [_RUN_NAME, *columns],
        "columnWidths": widths,
    }


def _columns(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]
