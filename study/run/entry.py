"""Runs a command, and turns each way in which it can fail into one line and an exit status."""

import sys

import typer

from study.display.console import messages
from study.display.names import without_password
from study.execution.cluster import in_job
from study.run.registry import command_line, job_parameters, with_command
from trainables.errors import Diverged, Fault, InputError


def main(arguments: list[str] | None = None) -> int:
    """Exit status: 0 all cells done, 1 some failed, 2 bad input, 130 interrupted."""
    if sys.platform == "win32":
        return _fail("recstudy does not run on Windows itself; install it within WSL", 2)
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if in_job():
            from study.execution.submit import check_paths

            check_paths(job_parameters(words))
        words = with_command(words)
        status = command_line().main(words, "python -m study.run", standalone_mode=False) or 0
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
