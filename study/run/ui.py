"""Declares `ui`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from study.display.console import messages
from study.run.options import ResultsOption
from trainables.errors import InputError
from trainables.storage.names import PUBLISHED


def ui(
    results: ResultsOption = Path("results"),
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Open the MLflow UI on this results folder, on loopback."""
    from study.results.folder import Results

    try:
        folder = Results.existing(results)
    except InputError as error:
        if (published := results / PUBLISHED).is_dir():
            raise InputError(f"{error} {published} to browse the published ones") from error
        raise
    messages.print(f"Copying {results} into MLflow, and starting its UI")

    from study.commands.ui import open_ui

    open_ui(folder, port)
