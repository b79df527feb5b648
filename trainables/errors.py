"""The failures that users are told about in one line."""

import difflib
import traceback
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Schema = TypeVar("Schema", bound=BaseModel)


class InputError(Exception):
    """Something the user gave is wrong. The message names the cause."""


class NewerFormat(InputError):
    """Stored by a later release."""


class Fault(Exception):
    """The input was right, and something around the program failed."""


class Diverged(Exception):
    """Training produced a loss or a score that is not a number."""


def describe_error(error: BaseException, files: Collection[Path] = ()) -> str:
    """Return the error as one line, naming the deepest line of `files` that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) in files]
    where = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
    return f"{where}{type(error).__name__}: {' '.join(str(error).split())}"


def first_fault(error: ValidationError, *within: str) -> str:
    """Return the first of pydantic's complaints as one line, with the place that it is about."""
    first = error.errors()[0]
    where = ".".join(map(str, (*within, *first["loc"])))
    message = first["msg"].removeprefix("Value error, ")
    message = "unknown key" if first["type"] == "extra_forbidden" else message
    return ": ".join(filter(None, [where, message]))


def validated(section: str, schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Check the settings under `section.`, and name the key and the value of a wrong one."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{section}.{first['loc'][0]} = {first['input']!r}" if first["loc"] else section
        raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from error


def match_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the spelling of `name` among `known`, ignoring case, or suggest a close one."""
    spellings = {option.lower(): option for option in known}
    if name.lower() in spellings:
        return spellings[name.lower()]
    close = difflib.get_close_matches(name.lower(), spellings, n=1)
    close = [option for option in spellings if option.endswith(f".{name.lower()}")] or close
    hint = (
        f"did you mean {spellings[close[0]]}?"
        if close
        else f"choose from {', '.join(spellings.values())}"
    )
    raise InputError(f"unknown {kind} {name!r}; {hint}")
