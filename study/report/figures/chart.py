"""Draws a chart: a grid of panels over one tidy table, which is also saved beside it."""

import io
import math
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import matplotlib.colors
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report.tables import formats

REFERENCE = "chance"
"""A series of this name is drawn as a plain grey line."""

_COLOURS = tomllib.loads(Path(__file__).with_name("colours.toml").read_text())
_OVER_X = ("points", "curves", "scatter")
_MARKERS = "os^Dv<>PXph*"
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "text.parse_math": False,  # a `$` in a name stays a `$`
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Point:
    """One line of a chart's table. `method` decides the colour, and `series` the line."""

    panel: str
    x_label: str
    y_label: str
    method: str
    series: str
    x: Any
    mean: float | None
    std: float | None = None
    seeds: int | None = None


@dataclass(frozen=True)
class Chart:
    """What to draw: a panel for each distinct panel name and pair of axis labels."""

    title: str
    points: Sequence[Point]
    kind: Literal["points", "curves", "scatter", "bars", "rows", "ring"] = "points"
    log_x: Sequence[str] = ()
    """The x labels whose axis is logarithmic."""
    note: str = ""
    colours: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return all(point.mean is None for point in self.points)


def default_colour(method: str) -> Any:
    """Return a colour that depends on the name alone, so a method looks the same everywhere."""
    if method in _COLOURS:
        return _COLOURS[method]
    code = zlib.crc32(method.encode())
    hue = code % 360 / 360
    saturation = 0.55 + 0.2 * (code // 360 % 3)
    brightness = 0.5 + 0.15 * (code // 1080 % 3)
    return matplotlib.colors.hsv_to_rgb((hue, saturation, brightness))


def render(name: str, chart: Chart) -> dict[str, bytes]:
    """Return the chart as NAME.csv, NAME.png and NAME.pdf, or nothing if it has no values."""
    if chart.is_empty:
        return {}
    frame = pd.DataFrame(chart.points, dtype=object).assign(note=chart.note)
    files = {f"{name}.csv": formats.csv(frame)}
    with matplotlib.style.context(["default", _STYLE]):
        figure = _figure(chart, frame)
        for ending, metadata in [("png", {}), ("pdf", {"CreationDate": None})]:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=ending, dpi=200, metadata=metadata, bbox_inches="tight")
            files[f"{name}.{ending}"] = buffer.getvalue()
    return files


def _figure(chart: Chart, frame: pd.DataFrame) -> Figure:
    panels = list(frame.groupby(["panel", "x_label", "y_label"], sort=False))
    per_dataset = math.ceil(len(panels) / frame.panel.nunique())
    columns = min(4, per_dataset if per_dataset > 1 else len(panels))
    rows = math.ceil(len(panels) / columns)
    order = list(frame.series.unique())
    legend_rows = math.ceil(len(order) / (2 * columns)) if chart.kind in _OVER_X else 0
    height = 2.5 * rows + 0.6 + 0.2 * legend_rows
    figure = Figure((max(4.4, 3.4 * columns), height), layout="constrained")
    legend = {}
    for place, ((panel, x_label, y_label), points) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=panel, xlabel=x_label, ylabel=y_label)
        for series, part in points.groupby("series", sort=False):
            legend[series] = _draw(axes, chart, part, order.index(series))
        if chart.kind in _OVER_X:
            _x_axis(axes, points.x, log=x_label in chart.log_x)
    figure.suptitle("\n".join(filter(None, [chart.title, chart.note])), fontsize=9, wrap=True)
    if chart.kind in _OVER_X:
        figure.legend(
            legend.values(),
            legend.keys(),
            loc="outside lower center",
            ncols=min(len(legend), 2 * columns),
            frameon=False,
            handlelength=3,
        )
    return figure


def _draw(axes: Axes, chart: Chart, part: pd.DataFrame, place: int) -> Any:
    """Draw one series. Markers and dashes tell it apart in grey; a missing value is a gap."""
    if not isinstance(part.x.iloc[0], str):
        part = part.sort_values("x")
    x, y, std = part.x.tolist(), part["mean"].astype(float), part["std"].astype(float)
    method = part.method.iloc[0]
    style: Any = {"color": chart.colours.get(method) or default_colour(method)}
    marker: Any = {"marker": _MARKERS[place % len(_MARKERS)], "markersize": 4}
    if part.series.iloc[0] == REFERENCE:
        return axes.plot(x, y, color="#777777", linewidth=1, linestyle=":")[0]
    if chart.kind == "bars":
        return axes.barh(x[::-1], y[::-1], **style)
    if chart.kind == "rows":
        axes.yaxis.set_inverted(True)
        return axes.errorbar(y, x, xerr=std, capsize=2, linestyle="", **style, **marker)
    if chart.kind == "ring":
        axes.set(aspect="equal", xlabel="", ylabel="", xticks=[], yticks=[], frame_on=False)
        return axes.scatter(np.cos(x), np.sin(x), 90, y, cmap="Greys", vmin=-0.05, vmax=1)
    if chart.kind == "scatter":
        return axes.plot(
            x, y, linestyle="", alpha=0.8, fillstyle=["full", "none"][place % 2], **style, **marker
        )[0]
    style |= {"linestyle": _DASHES[place % len(_DASHES)], "linewidth": 1.3}
    if chart.kind == "points":
        return axes.errorbar(x, y, std, capsize=2, elinewidth=0.7, **style, **marker)
    axes.fill_between(x, y - std, y + std, color=style["color"], alpha=0.15, linewidth=0)
    return axes.plot(x, y, markevery=max(1, len(x) // 8), **style, **marker)[0]


def _x_axis(axes: Axes, values: pd.Series, *, log: bool) -> None:
    if isinstance(values.iloc[0], str):
        axes.margins(x=0.2)
        return
    if log:
        axes.set_xscale("log")
        if values.max() < 50 * values.min():
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    elif all(isinstance(value, int) for value in values):
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
