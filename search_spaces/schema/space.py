"""A search space: a range for each setting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from search_spaces.schema.ranges import Range
from search_spaces.schema.toml import Schema, dotted, read_toml
from trainables.errors import InputError, first_fault, match_name
from trainables.method import Method

FOLDER = Path(__file__).parents[1] / "spaces"
_WITH_CLASS_RANGES = ("default", "fast")


_Ranges = Annotated[dict[str, Range], BeforeValidator(dotted)]


class FallingRate(Schema):
    """What replaces a space's `ranges` for the rows whose learning rate falls."""

    ranges: _Ranges = {}
    multiples: _Ranges = {}
    """`low` and `high` are multiples of the row's own value, so they suit any loss and dataset."""

    def ranges_for(self, settings: Mapping[str, Any]) -> dict[str, Range]:
        """Return the ranges for a row with these settings."""
        ranges = dict(self.ranges)
        for key, span in self.multiples.items():
            own = settings.get(key, 0)
            low, high = (type(own)(own * multiple) for multiple in span.extremes)
            if 0 < low < high:
                ranges[key] = Range(low=low, high=high, log=span.log)
        return ranges


class _File(Schema):
    ranges: Annotated[_Ranges, Field(min_length=1)]


class _BuiltInFile(_File):
    falling_rate: FallingRate | None = None


@dataclass(frozen=True)
class Space:
    ranges: Mapping[str, Range] = field(default_factory=dict)
    with_class_ranges: bool = False
    """Each encoder and loss adds the ranges that its class states."""
    is_users: bool = False
    falling_rate: FallingRate | None = None

    def ranges_for(self, method: Method) -> dict[str, Range]:
        """Return a range for each key that the space has for this method, and perhaps for more."""
        ranges, settings = dict(self.ranges), method.settings()
        if self.falling_rate and settings.get("train.schedule") == "linear":
            ranges = self.falling_rate.ranges_for(settings)
        for section in method.parts:
            stated = class_ranges(method, section) if self.with_class_ranges else {}
            if getattr(method, section) not in method.sources:
                ranges = stated | ranges
                continue
            if not self.is_users:  # a built-in range for `loss.alpha` is not about a user's alpha
                ranges = {key: span for key, span in ranges.items() if key.split(".")[0] != section}
            ranges |= stated
        return ranges


def space_names() -> list[str]:
    """Return the names of the built-in spaces."""
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def read_space(reference: str) -> Space:
    """Read a built-in space by its name, or a user's by its path."""
    if reference.lower().endswith(".toml"):
        return Space(read_toml(Path(reference).expanduser(), _File).ranges, is_users=True)
    name = match_name("space", reference, space_names())
    file = read_toml(FOLDER / f"{name}.toml", _BuiltInFile)
    return Space(file.ranges, name in _WITH_CLASS_RANGES, falling_rate=file.falling_rate)


def class_ranges(method: Method, section: str) -> dict[str, Range]:
    """Return the ranges that the encoder's or the loss's class, and its bases, state."""
    part = method.parts[section]
    stated: dict[str, Any] = {}
    for cls in reversed(part.cls.__mro__):
        stated |= vars(cls).get("ranges", {})
    ranges = {}
    for name, span in stated.items():
        key = match_name(f"key in {part.name}.ranges:", f"{section}.{name}", method.keys)
        try:
            ranges[key.lower()] = Range.model_validate(span)
        except ValidationError as error:
            raise InputError(f"{part.name}.ranges: {first_fault(error, name)}") from error
    return ranges
