"""Declares `check`."""

from typing import Annotated

import typer
from typer import Argument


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
