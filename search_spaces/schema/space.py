"""A search space: a range for each setting."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from search_spaces.schema.toml import Schema, dotted, first_fault, read_toml
from trainables.errors import InputError, match_name
from trainables.method import Method

FOLDER = Path(__file__).parents[1] / "spaces"
_EDGE = 0.05


class Range(Schema):
    """`choices`, or `low` and `high`. The setting's own type says whether it is whole."""

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: list[bool | int | float | str] | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give either choices, or low and high")
            if not self.choices or len(set(self.choices)) < len(self.choices):
                raise ValueError("choices is empty or has a repeat")
        elif self.low is None or self.high is None:
            raise ValueError("give either choices, or low and high")
        elif self.low >= self.high:
            raise ValueError(
                f"the range is empty: low = {self.low:g} is not below high = {self.high:g}"
            )
        elif self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]

    def holds(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        low, high = self.extremes
        return isinstance(value, int | float) and low <= value <= high

    def at_edge(self, value: Any) -> bool:
        """Whether a better value may lie outside: in the last 5% at either end, or beyond."""
        if any(type(each) not in (int, float) for each in [value, *self.extremes]):
            return False
        low, high = min(self.extremes), max(self.extremes)
        if self.choices or not low < value < high:
            return low < high and not low < value < high
        scale = math.log if self.log else float
        return not _EDGE < (scale(value) - scale(low)) / (scale(high) - scale(low)) < 1 - _EDGE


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
    """Those that the method's classes state for their own settings."""
    ranges = {}
    for section, part in method.parts.items():
        for name, span in part.cls.ranges.items():
            key = match_name(f"key in {part.name}.ranges:", f"{section}.{name}", method.keys)
            try:
                ranges[key.lower()] = Range.model_validate(span)
            except ValidationError as error:
                raise InputError(f"{part.name}.ranges: {first_fault(error, name)}") from error
    return ranges
