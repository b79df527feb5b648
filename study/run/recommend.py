"""Declares `recommend`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from study.run.options import ColumnsOption, CpusOption, GpusOption, ResultsOption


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
