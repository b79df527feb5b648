"""The claims and figures that a study asks for."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from search_spaces.schema.toml import Schema
from trainables.errors import match_name
from trainables.metrics import match_metric

Colour = Annotated[str, Field(pattern="^#[0-9A-Fa-f]{6}$")]
Key = Annotated[str, AfterValidator(str.lower)]
Metric = Annotated[str, AfterValidator(lambda name: match_metric(name))]
RowPairs = dict[str, Annotated[list[str], Field(min_length=1)]]

Unit = Literal["seeds", "users"]
"""What a test is paired by."""

FigureKind = Literal[
    "line",
    "heatmap",
    "rows",
    "recall",
    "user-groups",
    "item-groups",
    "cost",
    "matched-temperature",
    "curves",
    "layer-weights",
    "weighting",
    "own-rank",
    "mined",
    "ring",
    "angles",
]


class Claim(Schema):
    """A statement about a study's rows. It holds only if all that it says holds."""

    text: str
    beats: RowPairs = {}
    """Row -> the rows that it is better than."""
    trails: RowPairs = {}
    """Row -> the rows that it is worse than."""
    same: RowPairs = {}
    """Row -> the rows that it differs from by less than `margin`."""
    margin: PositiveFloat | str | None = None
    """In the metric's units or, as in "2%", a share of the second row's mean."""
    rises: Key | None = None
    """A swept key that the score rises with."""
    falls: Key | None = None
    metric: Metric | None = None
    """By default the one that chooses epochs."""
    over: Unit = "seeds"
    added: bool = False
    """In a study that follows a paper: the claim is the study's own, and not the paper's."""

    def margin_around(self, mean: float) -> float:
        """Return the margin in the metric's units, beside a row that has this mean."""
        if isinstance(self.margin, str):
            return float(self.margin.removesuffix("%")) / 100 * abs(mean)
        return self.margin or 0

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not (self.beats or self.trails or self.same or self.rises or self.falls):
            raise ValueError("a claim needs beats, trails, same, rises or falls")
        if bool(self.same) != (self.margin is not None):
            raise ValueError('same and margin go together, as in margin = 0.001 or margin = "2%"')
        if isinstance(self.margin, str) and not _is_percentage(self.margin):
            raise ValueError('margin is a positive number, or a share such as "2%"')
        return self


def _is_percentage(text: str) -> bool:
    digits = text.removesuffix("%").strip()
    return text.endswith("%") and digits.replace(".", "", 1).isdecimal() and float(digits) > 0


class Figure(Schema):
    """A figure that a study draws. docs/figures.md says what each kind shows."""

    kind: FigureKind
    x: Key | None = None
    """A swept key for `line` and `heatmap`; `epoch` or `seconds` for `curves`."""
    y: Key | None = None
    """The other swept key of a `heatmap`."""
    log_x: bool = False
    metrics: list[Metric] = []
    """By default the first few of the table's."""
    groups: int = Field(5, ge=2, le=10)
    """How many, for `user-groups` and `item-groups`."""
    gammas: list[NonNegativeFloat] = [0, 1, 2, 3]
    """For `weighting`."""
    colours: dict[str, Colour] = {}
    """A row's label -> its colour, as in "#D55E00"."""


def with_figures(figures: Sequence[Figure], kinds: Iterable[str]) -> list[Figure]:
    """Return the figures, and one of each other kind named. `groups` stands for two kinds."""
    wanted: list[Any] = []
    for name in kinds:
        kind = match_name("figure", name, [*get_args(FigureKind), "groups"])
        wanted += ["user-groups", "item-groups"] if kind == "groups" else [kind]
    present = {figure.kind for figure in figures}
    return [*figures, *(Figure(kind=kind) for kind in dict.fromkeys(wanted) if kind not in present)]
