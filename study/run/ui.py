"""Declares `ui`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from study.run.options import ResultsOption


def ui(
    results: ResultsOption = Path("results"),
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Open the MLflow UI on this results folder, on loopback."""
    from study.commands.report import open_ui
    from study.results.folder import Results

    open_ui(Results.existing(results), port)
