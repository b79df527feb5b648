"""Declares `submit`."""

from typing import Annotated

import typer
from typer import Argument, Option

from study.run.registry import job_parameters


def submit(
    words: Annotated[list[str], Argument(metavar="-- ARGS", help="The command to run there.")],
    address: Annotated[str, Option(metavar="URL", help="The Jobs API, as in http://HEAD:8265.")],
    detach: Annotated[bool, Option("--detach", help="Return once the job is submitted.")] = False,
) -> None:
    """Run a command as a Ray job, show its log and return its exit status."""
    from study.execution import submit

    raise typer.Exit(submit.submit(address, words, job_parameters(words), detach))
