"""Declares `report`."""

from pathlib import Path

from study.run.options import (
    AgainstOption,
    FiguresOption,
    MetricsOption,
    ResultsOption,
    TrackingOption,
)
from study.run.startup import importing


def report(
    results: ResultsOption = Path("results"),
    tracking_uri: TrackingOption = None,
    against: AgainstOption = None,
    metrics: MetricsOption = None,
    figures: FiguresOption = None,
) -> None:
    """Redraw every table and figure from MLflow, training nothing."""
    with importing():
        from study.commands.report import redraw
        from study.planning.options import split_names
        from study.results.folder import Results

    folder = Results.existing(results)
    redraw(folder, tracking_uri, against, split_names(metrics), split_names(figures))
