"""Declares `list`."""

from typing import Annotated

from typer import Argument

from study.run.startup import importing


def list_(
    name: Annotated[
        str | None,
        Argument(help="A study, dataset, encoder, loss, method, space, setting or FILE.py:Class."),
    ] = None,
) -> None:
    """Name the studies, datasets, encoders and losses, or describe one of them."""
    if name is None:
        with importing():
            from study.commands.listing import list_names

        list_names()
    else:
        with importing():
            from study.commands.details import describe

        describe(name)
