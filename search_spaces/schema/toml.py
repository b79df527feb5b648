"""Reading a user's text and TOML files, with one clear error for each way it can fail."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from trainables.errors import InputError, first_fault

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Schema)


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path, schema: type[S]) -> S:
    """Read a TOML file, and check it against the schema."""
    text = read_text(path)
    try:
        return schema.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        pasted = "; replace its no-break spaces, which come from pasting, by plain ones"
        raise InputError(f"{path}: {error}{pasted if _NO_BREAK_SPACE in text else ''}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {first_fault(error)}") from error


def dotted(table: Any) -> Any:
    """TOML reads `loss.tau = 1` as a nested table and `"loss.tau" = 1` as one key; take both."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and "." not in key:
            flat |= {f"{key}.{name}".lower(): inner for name, inner in value.items()}
        else:
            flat[key.lower()] = value
    return flat
