"""What a figure shows: a grid of panels over one tidy table, which is also saved beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from study.report.figures.styles import Style

REFERENCE = "chance"
"""A series of this name is drawn as a plain grey line."""
LAYOUT = "Layout"
"""The key in a PNG file's metadata that says, in JSON, where its panels and legend entries are."""


@dataclass(frozen=True)
class Point:
    """One line of a chart's table. `method` decides the style, and `series` the line."""

    panel: str
    x_label: str
    y_label: str
    method: str
    series: str
    """In a heat map, the value on the y axis."""
    x: Any
    mean: float | None
    std: float | None = None
    seeds: int | None = None


@dataclass(frozen=True)
class Chart:
    """What to draw: a panel for each distinct panel name and pair of axis labels."""

    title: str
    """The start of the caption. Neither it nor `note` is drawn."""
    points: Sequence[Point]
    kind: Literal["points", "curves", "scatter", "bars", "rows", "ring", "heatmap"] = "points"
    log_x: Sequence[str] = ()
    """The x labels whose axis is logarithmic."""
    note: str = ""
    styles: Mapping[str, Style] = field(default_factory=dict)
    study: str = ""
    """The folder of its files, within the results folder."""

    @property
    def is_empty(self) -> bool:
        """Whether it has no value to show."""
        return all(point.mean is None for point in self.points)

    @property
    def caption(self) -> str:
        """The title and the note, as sentences."""
        title = self.title if self.title.endswith((".", "?")) else f"{self.title}."
        return f"{title} {self.note}".strip()
