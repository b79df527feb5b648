"""The claims and figures that a study asks for."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from search_spaces.schema.toml import Schema
from trainables.metrics import match_metric

Colour = Annotated[str, Field(pattern="^#[0-9A-Fa-f]{6}$")]


class Claim(Schema):
    """A statement about a study's rows. It holds only if all that it says holds."""

    text: str
    beats: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """Row -> the rows that it scores above."""
    rises: str | None = None
    """A swept key that the score rises with."""
    falls: str | None = None
    metric: str | None = None
    """By default the one that chooses epochs: Recall@20 or AUC."""

    @field_validator("rises", "falls")
    @classmethod
    def _in_lower_case(cls, name: str | None) -> str | None:
        return name and name.lower()

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, name: str | None) -> str | None:
        return name and match_metric(name)

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not (self.beats or self.rises or self.falls):
            raise ValueError("a claim needs beats, rises or falls")
        return self


class Figure(Schema):
    """A figure that a study draws. docs/studies.md says what each kind shows."""

    kind: Literal[
        "line",
        "rows",
        "recall",
        "matched-temperature",
        "curves",
        "layer-weights",
        "weighting",
        "own-rank",
        "mined",
        "ring",
        "angles",
    ]
    x: str | None = None
    """A swept key for `line`; `epoch` or `seconds` for `curves`."""
    log_x: bool = False
    gammas: list[NonNegativeFloat] = [0, 1, 2, 3]
    """For `weighting`."""
    colours: dict[str, Colour] = {}
    """A row's label -> its colour, as in "#D55E00". By default the label decides it."""
