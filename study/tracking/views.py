"""What MLflow's UI shows first: the columns, filters and charts, in the form that it saves them."""

from collections.abc import Sequence
from typing import Any

from study.results.records import SearchRecord
from trainables.metrics import HEADLINE, SELECTION_METRICS

SAVED_VIEW = "mlflow.sharedViewState."
"""How an experiment's tag starts if it holds a view."""


def scores_view() -> dict[str, Any]:
    """Return the view of a dataset's cells and searches. MLflow's own hides every metric."""
    metrics = [*HEADLINE, *(f"validation_{name}" for name in SELECTION_METRICS.values())]
    columns = _columns("metrics", [*metrics, "best_epoch"])
    columns += _columns("tags", ["studies", "recipe", "winner", "error"])
    return {"selectedColumns": columns, "searchFilter": "tags.kind != 'trial'"}


def trials_view(search: SearchRecord) -> dict[str, Any]:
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
    return {
        "searchFilter": f"tags.kind = 'trial' and tags.search = '{search.key}'",
        "orderByKey": f"metrics.`{score}`",
        "orderByAsc": False,
        "selectedColumns": [
            *_columns("metrics", [score]),
            *_columns("params", list(search.ranges)),
            *_columns("tags", ["state"]),
        ],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1}],
        "compareRunCharts": [chart | place | {"uuid": chart["type"]} for chart in charts],
    }


def runs_address(experiment: str, view: str | None = None) -> str:
    """Return the address of an experiment's runs within the UI, perhaps in a saved view."""
    address = f"#/experiments/{experiment}/runs?workflowType=machine_learning"
    return f"{address}&viewStateShareKey={view}" if view else address


def _columns(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]
