"""Declares `run`, the command that may be left out."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from search_spaces.built_in import study_file
from study.display.console import messages
from study.run.options import (
    AgainstOption,
    ColumnsOption,
    CpusOption,
    FiguresOption,
    GpusOption,
    MetricsOption,
    Names,
    ResultsOption,
    TrackingOption,
)
from study.run.startup import importing


def run(
    study: Annotated[str, Argument(help="A study's name, a .toml file, `grid` or `search`.")],
    encoders: Annotated[
        Names, Option(metavar="A,B", help="The encoders of a grid or search.")
    ] = None,
    losses: Annotated[Names, Option(metavar="X,Y", help="The losses of a grid or search.")] = None,
    datasets: Annotated[
        Names, Option(metavar="A,B", help="Names, paths or `paper`.", show_default="demo")
    ] = None,
    columns: ColumnsOption = None,
    only: Annotated[Names, Option(metavar="METHOD,...", help="Train only these rows.")] = None,
    add: Annotated[Names, Option(metavar="ENCODER+LOSS", help="One more row.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeats of each row.")] = 3,
    settings: Annotated[
        Names, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    sweep: Annotated[
        Names, Option(metavar="KEY=A,B", help="A row for each value, in place of the study's own.")
    ] = None,
    trials: Annotated[
        int | None,
        Option("--tune", "--trials", metavar="N", min=1, help="Search each row's settings first."),
    ] = None,
    space: Annotated[
        str | None, Option(metavar="NAME", help="The ranges: fast, default, paper or a .toml file.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            metavar="paper|fast",
            help="Train as the papers did, or by the quickest route to the same objective.",
            show_default="paper for a paper's untuned study, else fast",
        ),
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The study folder of a grid or search.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="ranking|labelled", help="Rank items, or predict rows' labels.")
    ] = None,
    protocol: Annotated[
        str, Option(metavar="validation|paper", help="`paper` chooses the epoch on test data.")
    ] = "validation",
    validation_only: Annotated[
        bool, Option("--validation-only", help="No retraining and no test score.")
    ] = False,
    select_on: Annotated[
        str | None, Option(metavar="METRIC", help="The metric that chooses epochs and trials.")
    ] = None,
    tuned_from: Annotated[
        str | None, Option(metavar="STUDY[:ROW]", help="Start from that study's tuned settings.")
    ] = None,
    metrics: MetricsOption = None,
    figures: FiguresOption = None,
    against: AgainstOption = None,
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
    time_limit: Annotated[
        float | None, Option(metavar="MINUTES", help="Fail a cell or a trial that runs longer.")
    ] = None,
    inline: Annotated[
        bool, Option("--inline", help="Train in this process, one cell at a time, without Ray.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells, with their cost.")] = False,
) -> None:
    """Run STUDY, my.toml, grid or search, and write its tables and figures."""
    if study.lower() not in ("grid", "search"):
        study_file(study)  # a mistyped name is refused before torch is imported

    with importing():
        from study.commands import study as runner
        from study.execution.resources import Resources
        from study.planning.options import (
            Options,
            parse_protocol,
            parse_recipe,
            parse_settings,
            parse_sweep,
            parse_task,
            split_names,
        )
        from study.planning.requests import requests_for
        from study.results.folder import Results

    options = Options(
        datasets=split_names(datasets or ["demo"]),
        only=split_names(only),
        add=split_names(add),
        seeds=seeds,
        settings=parse_settings(settings),
        protocol=parse_protocol(protocol, validation_only),
        sweep=parse_sweep(sweep),
        task=parse_task(task),
        trials=trials or 0,
        space=space,
        against=against,
        recipe=parse_recipe(recipe),
        name=name,
        columns=columns,
        metrics=split_names(metrics),
        figures=split_names(figures),
        select_on=select_on,
        tuned_from=tuned_from,
    )
    resources = Resources(address, cpus_per_trial, gpus_per_trial, parallel, inline, time_limit)
    folder = Results.at(results)
    requests = requests_for(study, split_names(encoders), split_names(losses), options)
    plans = runner.plan_all(requests, folder)
    if dry_run:
        runner.dry_run(plans, folder, resources)
    elif failed := runner.run_plans(plans, folder, resources, tracking_uri):
        messages.print(f"{failed} cells failed; run the same command to try them again")
        raise typer.Exit(1)
