"""The list of commands. A new one needs a file that declares its function, and a line here."""

import functools
from pkgutil import resolve_name
from typing import Any

import typer
from typer.core import TyperGroup

from trainables.errors import InputError

COMMANDS = {
    "run": "studies:run",
    "best": "best:best",
    "list": "listing:list_",
    "data": "data:data",
    "report": "report:report",
    "ui": "ui:ui",
    "import": "importing:import_",
    "recommend": "recommend:recommend",
    "export": "export:export",
    "check": "check:check",
    "submit": "submit:submit",
}
"""Each command's file and function in this package, in the order of `--help`."""

JOB_COMMANDS = ("run", "best", "report", "import", "data", "list")
"""The commands that `submit` may send to a cluster."""


@functools.cache
def command_line() -> TyperGroup:
    """Return the parser of all commands."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        help="Train, search and report studies of contrastive recommenders.",
        epilog="`run` may be left out: `python -m study.run ablation`. "
        "See `run --help` for options.",
    )
    for name, place in COMMANDS.items():
        app.command(name)(resolve_name(f"study.run.{place}"))
    return typer.main.get_group(app)


def with_command(words: list[str]) -> list[str]:
    """Return the words with a command's name first. It is `run` unless they name another."""
    if words[0].lower() in COMMANDS:
        return [words[0].lower(), *words[1:]]
    return words if words[0] in ("-h", "--help") else ["run", *words]


def job_parameters(words: list[str]) -> dict[str, Any]:
    """Parse the words of a command that is to run as a Ray job."""
    name, *rest = with_command(words)
    if name not in JOB_COMMANDS:
        raise InputError(f"{name} cannot run as a job")
    return command_line().commands[name].make_context(name, rest).params
