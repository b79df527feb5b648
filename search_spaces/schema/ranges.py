"""The range of one setting in a search."""

import math
from typing import Any, Self

from pydantic import model_validator

from search_spaces.schema.toml import Schema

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
        """The values that bound the range: every choice, or the two ends."""
        return self.choices or [self.low, self.high]

    def holds(self, value: Any) -> bool:
        """Tell whether the value lies in the range."""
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
