"""Declares `export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from study.run.options import ColumnsOption, CpusOption, GpusOption, ResultsOption
from study.run.recommend import DatasetOption, MethodOption
from study.run.startup import importing


def export(
    datasets: DatasetOption = None,
    columns: ColumnsOption = None,
    method: MethodOption = None,
    output: Annotated[
        Path | None,
        Option(metavar="DIR", help="A folder.", show_default="DIR/recommendations/NAME-model"),
    ] = None,
    results: ResultsOption = Path("results"),
    cpus_per_trial: CpusOption = 1,
    gpus_per_trial: GpusOption = None,
) -> None:
    """Write the model of `recommend` as arrays, which NumPy and SciPy alone can serve."""
    with importing():
        from study.commands.export import export_model
        from study.commands.recommend import dataset_of
        from study.execution.resources import Resources
        from study.results.folder import Results

    folder, resources = Results.existing(results), Resources(None, cpus_per_trial, gpus_per_trial)
    export_model(folder, dataset_of(folder, datasets, columns), method, resources, output)
