"""Declares `recommend`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from study.run.options import ColumnsOption, CpusOption, GpusOption, ResultsOption
from study.run.startup import importing

DatasetOption = Annotated[
    str | None, Option(metavar="NAME_OR_PATH", help="The data that the study ran on.")
]
MethodOption = Annotated[
    str | None, Option(metavar="ROW", help="A finished row.", show_default="best on validation")
]


def recommend(
    datasets: DatasetOption = None,
    columns: ColumnsOption = None,
    method: MethodOption = None,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="A table of users.", show_default="all in the log")
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="The rows of new users, to make their lists from.")
    ] = None,
    history_columns: Annotated[
        str | None, Option(metavar="user,item,...", help="Its columns, if unlike the log's.")
    ] = None,
    similar: Annotated[bool, Option("--similar", help="Write each item's nearest items.")] = False,
    top: Annotated[int, Option(metavar="K", help="Items in each list.")] = 20,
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
    with importing():
        from study.commands.recommend import Wish, dataset_of, write_recommendations
        from study.execution.resources import Resources
        from study.results.folder import Results

    wish = Wish(method, users, top, embeddings, history, history_columns, similar)
    folder, resources = Results.existing(results), Resources(None, cpus_per_trial, gpus_per_trial)
    write_recommendations(folder, dataset_of(folder, datasets, columns), wish, resources, output)
