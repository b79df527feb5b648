"""Declares `best`."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from study.display.console import messages
from study.run.options import (
    ColumnsOption,
    CpusOption,
    GpusOption,
    Names,
    ResultsOption,
    TrackingOption,
)
from study.run.startup import importing
from trainables.errors import InputError


def best(
    datasets: Annotated[
        Names, Option(metavar="NAME", help="One dataset's name or path.", show_default="demo")
    ] = None,
    minutes: Annotated[
        float, Option(metavar="N", help="The time for the whole run, earlier commands included.")
    ] = 10,
    time_blind: Annotated[
        bool, Option("--time-blind", help="Leave out the methods that use the pairs' order.")
    ] = False,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The study folder.", show_default="best")
    ] = None,
    columns: ColumnsOption = None,
    add: Annotated[Names, Option(metavar="ENCODER+LOSS", help="One more method to try.")] = None,
    select_on: Annotated[
        str | None, Option(metavar="METRIC", help="The metric that chooses the winner.")
    ] = None,
    validation_only: Annotated[
        bool, Option("--validation-only", help="No retraining and no test score.")
    ] = False,
    results: ResultsOption = Path("results"),
    tracking_uri: TrackingOption = None,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster; `auto` finds it.")
    ] = None,
    cpus_per_trial: CpusOption = 1,
    gpus_per_trial: GpusOption = None,
    parallel: Annotated[
        int | None, Option(metavar="N", help="Trials at once.", show_default="all that fit")
    ] = None,
    inline: Annotated[
        bool, Option("--inline", help="Train in this process, one trial at a time, without Ray.")
    ] = False,
) -> None:
    """Find the best model for a dataset in the time given."""
    started = time.monotonic()

    with importing():
        from study.commands.best import Budget, find_best
        from study.datasets import load_dataset
        from study.execution.resources import Resources
        from study.planning.options import Options, parse_protocol, split_names
        from study.results.folder import Results

    budget = Budget(minutes, started, time_blind)
    references = split_names(datasets or ["demo"])
    if len(references) != 1:
        raise InputError("best takes one dataset at a time")
    resources = Resources(address, cpus_per_trial, gpus_per_trial, parallel, inline)
    folder, dataset = Results.at(results), load_dataset(references[0], columns)
    options = Options(
        [dataset.name],
        add=split_names(add),
        seeds=1,
        protocol=parse_protocol("validation", validation_only),
        name=name,
        columns=columns,
        select_on=select_on,
    )
    if failed := find_best(dataset, options, budget, folder, resources, tracking_uri).failed:
        messages.print(f"{failed} cells failed; run the same command to try them again")
        raise typer.Exit(1)
