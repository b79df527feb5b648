"""Declares `list`."""

from typing import Annotated

from typer import Argument


def list_(
    name: Annotated[
        str | None,
        Argument(help="A study, dataset, encoder, loss, method, space, setting or FILE.py:Class."),
    ] = None,
) -> None:
    """Name the studies, datasets, encoders and losses, or describe one of them."""
    if name is None:
        from study.commands.listing import list_names

        list_names()
    else:
        from study.commands.details import describe

        describe(name)
