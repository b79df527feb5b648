"""A search space: a range for each setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from search_spaces.schema.ranges import Range
from search_spaces.schema.toml import Schema, dotted, read_toml
from trainables.errors import InputError, first_fault, match_name
from trainables.method import Method

FOLDER = Path(__file__).parents[1] / "spaces"


class _File(Schema):
    ranges: Annotated[dict[str, Range], BeforeValidator(dotted), Field(min_length=1)]


def space_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def is_own_space(reference: str) -> bool:
    return reference.lower().endswith(".toml")


def read_space(reference: str) -> Mapping[str, Range]:
    if is_own_space(reference):
        return read_toml(Path(reference).expanduser(), _File).ranges
    return read_toml(FOLDER / f"{match_name('space', reference, space_names())}.toml", _File).ranges


def own_ranges(method: Method) -> dict[str, Range]:
    """Return the ranges that the method's classes, and their bases, state for their settings."""
    ranges = {}
    for section, part in method.parts.items():
        stated: dict[str, Any] = {}
        for cls in reversed(part.cls.__mro__):
            stated |= vars(cls).get("ranges", {})
        for name, span in stated.items():
            key = match_name(f"key in {part.name}.ranges:", f"{section}.{name}", method.keys)
            try:
                ranges[key.lower()] = Range.model_validate(span)
            except ValidationError as error:
                raise InputError(f"{part.name}.ranges: {first_fault(error, name)}") from error
    return ranges
