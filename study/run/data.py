"""Declares `data`."""

from typing import Annotated

from typer import Argument

from study.run.options import ColumnsOption
from study.run.startup import importing


def data(
    dataset: Annotated[str, Argument(metavar="NAME_OR_PATH")], columns: ColumnsOption = None
) -> None:
    """Fetch, check and describe a dataset."""
    with importing():
        from study.commands.data import describe_dataset

    describe_dataset(dataset, columns)
