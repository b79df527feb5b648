"""Declares `import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from study.run.options import ResultsOption, TrackingOption


def import_(
    source: Annotated[Path, Argument(metavar="DIR", help="Another results folder.")],
    results: ResultsOption = Path("results"),
    tracking_uri: TrackingOption = None,
) -> None:
    """Check another folder's finished cells, and add them to this one."""
    from study.commands.importing import import_folder
    from study.results.folder import Results

    if import_folder(Results.existing(source), Results.at(results), tracking_uri):
        raise typer.Exit(1)
