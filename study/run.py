"""The command line. Imports wait inside the commands, so that help and mistakes answer at once."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from study.display.console import messages
from study.display.names import without_password
from study.execution.cluster import in_job
from trainables.errors import Diverged, Fault, InputError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="Train, search and report studies of contrastive recommenders.",
    epilog="`run` may be left out: `python -m study.run ablation`. See `run --help` for options.",
)

_JOB_COMMANDS = ("run", "report", "import", "data", "list")
Names = list[str] | None
ResultsOption = Annotated[Path, Option(metavar="DIR", help="The results folder.")]

AgainstOption = Annotated[
    str | None, Option(metavar="METHOD", help="The row that gains are measured from.")
]
MetricsOption = Annotated[
    Names,
    Option(metavar="A,B", help="The table's columns, such as ndcg_at_10 or file.py:function."),
]
FiguresOption = Annotated[
    Names, Option(metavar="A,B", help="More figures, such as groups, line, heatmap or cost.")
]
TrackingOption = Annotated[
    str | None, Option(metavar="URI", help="An MLflow server.", show_default="DIR/mlflow.db")
]
ColumnsOption = Annotated[
    str | None,
    Option(metavar="user,item,...", help="The roles of a file's columns, or ROLE=NAME pairs."),
]
CpusOption = Annotated[float, Option(metavar="N", help="Cores, and threads, for each trial.")]
GpusOption = Annotated[
    float | None, Option(metavar="N", help="0 to 1.", show_default="what its memory needs")
]


@app.command()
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
        str | None, Option(metavar="NAME", help="What to search: default, paper or a .toml file.")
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


@app.command("list")
def list_() -> None:
    """Show the studies, datasets, encoders and losses, with their settings."""
    from study.commands.listing import list_everything

    list_everything()


@app.command()
def data(
    dataset: Annotated[str, Argument(metavar="NAME_OR_PATH")], columns: ColumnsOption = None
) -> None:
    """Fetch, check and describe a dataset."""
    from study.commands.data import describe_dataset

    describe_dataset(dataset, columns)


@app.command()
def report(
    results: ResultsOption = Path("results"),
    tracking_uri: TrackingOption = None,
    against: AgainstOption = None,
    metrics: MetricsOption = None,
    figures: FiguresOption = None,
) -> None:
    """Redraw every table and figure from MLflow, training nothing."""
    from study.commands.report import redraw
    from study.planning.options import split_names
    from study.results.folder import Results

    folder = Results.existing(results)
    redraw(folder, tracking_uri, against, split_names(metrics), split_names(figures))


@app.command()
def ui(
    results: ResultsOption = Path("results"),
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Open the MLflow UI on this results folder, on loopback."""
    from study.commands.report import open_ui
    from study.results.folder import Results

    open_ui(Results.existing(results), port)


@app.command("import")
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


@app.command()
def recommend(
    datasets: Annotated[
        str | None, Option(metavar="NAME_OR_PATH", help="The data that the study ran on.")
    ] = None,
    columns: ColumnsOption = None,
    method: Annotated[
        str | None, Option(metavar="ROW", help="A finished row.", show_default="best on validation")
    ] = None,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="A table of users.", show_default="all in the log")
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Items for each user.")] = 20,
    embeddings: Annotated[bool, Option("--embeddings", help="Write vectors, not lists.")] = False,
    output: Annotated[
        Path | None,
        Option(metavar="FILE", help="CSV or Parquet.", show_default="DIR/recommendations/NAME.csv"),
    ] = None,
    results: ResultsOption = Path("results"),
    cpus_per_trial: CpusOption = 1,
    gpus_per_trial: GpusOption = None,
) -> None:
    """Refit a finished method on all rows, and write top-k lists or embeddings."""
    from study.commands.recommend import Wish, only_dataset, write_recommendations
    from study.datasets import load_dataset
    from study.execution.resources import Resources
    from study.results.folder import Results

    folder = Results.existing(results)
    dataset = load_dataset(datasets, columns) if datasets else only_dataset(folder)
    resources = Resources(None, cpus_per_trial, gpus_per_trial)
    write_recommendations(folder, dataset, Wish(method, users, top, embeddings), resources, output)


@app.command()
def check(name: Annotated[str, Argument(metavar="FILE.py:Class")]) -> None:
    """Run the contract tests on your own encoder or loss."""
    from search_spaces.schema.space import read_space
    from study.display.console import output
    from trainables.contract import method_for, outcomes

    read_space("default").ranges_for(method_for(name))
    faults = []
    for what, fault in outcomes(name):
        output.print(f"FAILED  {what}: {fault}" if fault else f"passed  {what}")
        faults.append(fault)
    raise typer.Exit(int(any(faults)))


@app.command()
def submit(
    words: Annotated[list[str], Argument(metavar="-- ARGS", help="The command to run there.")],
    address: Annotated[str, Option(metavar="URL", help="The Jobs API, as in http://HEAD:8265.")],
    detach: Annotated[bool, Option("--detach", help="Return once the job is submitted.")] = False,
) -> None:
    """Run a command as a Ray job, show its log and return its exit status."""
    from study.execution import submit

    raise typer.Exit(submit.submit(address, words, _parameters(words), detach))


def _with_command(words: list[str]) -> list[str]:
    if words[0].lower() in typer.main.get_group(app).commands:
        return [words[0].lower(), *words[1:]]
    return words if words[0] in ("-h", "--help") else ["run", *words]


def _parameters(words: list[str]) -> dict[str, Any]:
    name, *rest = _with_command(words)
    if name not in _JOB_COMMANDS:
        raise InputError(f"{name} cannot run as a job")
    return typer.main.get_group(app).commands[name].make_context(name, rest).params


def main(arguments: list[str] | None = None) -> int:
    """Exit status: 0 all cells done, 1 some failed, 2 bad input, 130 interrupted."""
    if sys.platform == "win32":
        return _fail("recstudy does not run on Windows itself; install it within WSL", 2)
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if in_job():
            from study.execution.submit import check_paths

            check_paths(_parameters(words))
        command = typer.main.get_group(app)
        status = (
            command.main(_with_command(words), "python -m study.run", standalone_mode=False) or 0
        )
    except (Diverged, Fault, OSError) as error:
        return _fail(str(error), 1)
    except InputError as error:
        return _fail(str(error), 2)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    if status == 130:
        messages.print("interrupted; run the same command to go on from here")
    return status


def _fail(message: str, status: int) -> int:
    messages.print(f"error: {without_password(' '.join(message.splitlines()))}")
    return status


if __name__ == "__main__":
    sys.exit(main())
