"""Draws a chart at the width of a paper's column or page, with its caption in files beside it."""

import io
import json
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from study.report.figures.chart import LAYOUT, REFERENCE, Chart
from study.report.figures.styles import DASHES, Style, assign
from study.report.tables import formats
from study.report.tables.latex import figure_float

COLUMN_INCHES, PAGE_INCHES = 3.3, 6.9

_OVER_X = ("points", "curves", "scatter")
_INCHES_A_LETTER, _LETTERS_UPRIGHT = 0.056, 24
_STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "text.parse_math": False,  # a `$` in a name stays a `$`
    "pdf.fonttype": 42,
}


def render(name: str, chart: Chart) -> dict[str, bytes]:
    """Return the chart's files, or nothing if it has no values."""
    if chart.is_empty:
        return {}
    frame = pd.DataFrame(chart.points, dtype=object).assign(note=chart.note)
    files = {f"{name}.csv": formats.csv(frame), f"{name}.txt": f"{chart.caption}\n".encode()}
    with matplotlib.style.context(["default", _STYLE]):
        figure = _figure(chart, frame)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # it is settled
        metadata: Any = {
            "png": {LAYOUT: json.dumps(_layout(figure))},
            "pdf": {"CreationDate": None},
        }
        for ending in ("png", "pdf"):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=ending, metadata=metadata[ending])
            files[f"{name}.{ending}"] = buffer.getvalue()
    # A path cannot be escaped, so a folder with other characters is left to \graphicspath.
    path = f"{chart.study}/{name}.pdf" if re.fullmatch(r"[\w.-]+", chart.study) else f"{name}.pdf"
    is_wide = _grid(chart, frame)[2] > COLUMN_INCHES
    return files | {f"{name}.tex": figure_float(path, chart.caption, wide=is_wide).encode()}


def _layout(figure: Figure) -> dict[str, list[list[int]]]:
    """Return the left, top, width and height in pixels of each panel and each legend entry."""
    panels = [box for axes in figure.axes if (box := axes.get_tightbbox())]
    entries = []
    for legend in figure.legends:
        for text in legend.texts:
            box, em = text.get_window_extent(), float(text.get_fontsize()) * figure.dpi / 72
            left = box.x0 - (legend.handlelength + legend.handletextpad) * em
            entries.append(Bbox.from_extents(left, box.y0, box.x1, box.y1))

    def pixels(box: Bbox) -> list[int]:
        box = box.padded(3)
        return [round(n) for n in (box.x0, figure.bbox.height - box.y1, box.width, box.height)]

    return {"panels": list(map(pixels, panels)), "legend": list(map(pixels, entries))}


def _grid(chart: Chart, frame: pd.DataFrame) -> tuple[int, int, float]:
    """Return the rows and columns of panels, and the width. A dataset's panels share a row."""
    panels = len(frame.drop_duplicates(["panel", "x_label", "y_label"]))
    if panels <= 2:
        return panels, 1, COLUMN_INCHES
    per_dataset = math.ceil(panels / frame.panel.nunique())
    columns = min(4, per_dataset if per_dataset > 1 and panels > 4 else panels)
    columns = min(columns, 3) if chart.kind in ("rows", "bars") else columns
    if chart.kind == "heatmap" or (chart.kind == "rows" and panels == 4):
        columns = 2 if panels == 4 else min(panels, 3)
    return math.ceil(panels / columns), columns, PAGE_INCHES


def _figure(chart: Chart, frame: pd.DataFrame) -> Figure:
    rows, columns, width = _grid(chart, frame)
    methods = list(frame.method.unique())
    styles = assign(methods, [set(methods)]) | dict(chart.styles)
    series_of = {name: list(part.series.unique()) for name, part in frame.groupby("method")}
    names = list(frame.series.unique()) if chart.kind in _OVER_X else []
    entry_inches = 0.5 + _INCHES_A_LETTER * max(map(len, names), default=0)
    legend_columns = max(1, min(len(names), int(width / entry_inches)))
    letters = int((width / columns - 0.25) / _INCHES_A_LETTER)
    across = [
        [_wrapped(text, letters) for text in frame[name].unique()] for name in ("panel", "x_label")
    ]
    panel_inches = 1.6
    if chart.kind in ("rows", "bars"):
        panel_inches = 0.7 + 0.13 * frame.groupby("panel").x.nunique().max()
    panel_inches += 0.12 * sum(max(text.count("\n") for text in texts) for texts in across)
    height = panel_inches * rows + 0.1 + 0.145 * math.ceil(len(names) / legend_columns)
    figure, legend = Figure((width, height), dpi=250, layout="constrained"), {}
    panels = frame.groupby(["panel", "x_label", "y_label"], sort=False)
    for place, ((panel, x_label, y_label), points) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=_wrapped(panel, letters))
        axes.set(xlabel=_wrapped(x_label, letters), ylabel=_wrapped(y_label, _LETTERS_UPRIGHT))
        if chart.kind == "heatmap":
            _heat_map(axes, points)
            continue
        if chart.kind in _OVER_X and isinstance(points.x.iloc[0], str):
            axes.xaxis.update_units(points.x.tolist())  # in this order, whichever series has gaps
        for series, part in points.groupby("series", sort=False):
            method = part.method.iloc[0]
            style = _of_series(styles[method], series, series_of[method])
            handle = _draw(axes, chart, part, style)
            if part["mean"].notna().any():
                legend[series] = handle
        if chart.kind in _OVER_X:
            _x_axis(axes, points.x, log=x_label in chart.log_x, is_narrow=columns > 3)
    if names:
        place_under: Any = {"loc": "outside lower center", "frameon": False, "columnspacing": 1}
        figure.legend(
            legend.values(), legend.keys(), ncols=legend_columns, handlelength=3, **place_under
        )
    return figure


def _wrapped(text: str, letters: int) -> str:
    return "\n".join(
        textwrap.fill(line, letters, break_on_hyphens=False) for line in text.split("\n")
    )


def _of_series(style: Style, series: str, siblings: Sequence[str]) -> Style:
    """The lines of one method keep its colour and shape, and differ in dash and filling."""
    if len(siblings) == 1:
        return style
    place = siblings.index(series)
    marker = style.marker[0], ["full", "none", "left", "right"][place % 4]
    return style._replace(marker=marker, dash=DASHES[place % len(DASHES)])


def _draw(axes: Axes, chart: Chart, part: pd.DataFrame, style: Style) -> Any:
    """Draw one series, and return its handle for the legend. A missing value is a gap."""
    if not isinstance(part.x.iloc[0], str):
        part = part.sort_values("x")
    x, y, std = part.x.tolist(), part["mean"].astype(float), part["std"].astype(float)
    colour, (shape, fill) = style.colour, style.marker
    marks: Any = {"color": colour, "marker": shape, "fillstyle": fill, "markersize": 3.5}
    marks |= {"markeredgewidth": 0.7, "linestyle": "", "linewidth": 1}
    if part.series.iloc[0] == REFERENCE:
        return axes.plot(x, y, color="#777777", linewidth=1, linestyle=":")[0]
    if chart.kind == "bars":
        return axes.barh(x[::-1], y[::-1], color=colour)
    if chart.kind == "ring":
        axes.set(aspect="equal", xlabel="", ylabel="", xticks=[], yticks=[], frame_on=False)
        axes.margins(0.12)
        return axes.scatter(np.cos(x), np.sin(x), 40, y, cmap="Greys", vmin=-0.05, vmax=1)
    if chart.kind == "rows":
        axes.yaxis.set_inverted(True)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
        return axes.errorbar(y, x, xerr=std, capsize=1.5, **marks)
    if chart.kind != "scatter" and len(x) > 1:
        marks["linestyle"] = style.dash
    if chart.kind == "curves":
        axes.fill_between(x, y - std, y + std, color=colour, alpha=0.15, linewidth=0)
        marks["markevery"] = max(1, len(x) // 8)
    else:
        axes.vlines(x, y - std, y + std, color=colour, linewidth=0.6)
    return axes.plot(x, y, **marks)[0]


def _heat_map(axes: Axes, points: pd.DataFrame) -> None:
    """Draw the means as a grid, in colours whose lightness rises with them, and print each."""
    xs, ys = list(points.x.unique()), list(points.series.unique())
    grid = np.full((len(ys), len(xs)), np.nan)
    for x, y, mean in zip(points.x, points.series, points["mean"].astype(float), strict=True):
        grid[ys.index(y), xs.index(x)] = mean
    mesh = axes.pcolormesh(np.arange(len(xs)), np.arange(len(ys)), grid, cmap="cividis")
    axes.set_xticks(range(len(xs)), map(str, xs))
    axes.set_yticks(range(len(ys)), ys)
    axes.grid(False)
    if max(grid.shape) > 8:  # too many squares to print a number in each
        axes.figure.colorbar(mesh, ax=axes)
        return
    for row, column in np.argwhere(~np.isnan(grid)):
        value = grid[row, column]
        text = f"{value:.4f}" if abs(value) < 1 else f"{value:#.4g}"
        colour = "black" if value > (np.nanmin(grid) + np.nanmax(grid)) / 2 else "white"
        axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=6)


def _x_axis(axes: Axes, values: pd.Series, *, log: bool, is_narrow: bool) -> None:
    if isinstance(values.iloc[0], str):
        axes.margins(x=0.08)
        if len("  ".join(values.unique())) > (24 if is_narrow else 32):
            axes.tick_params("x", labelrotation=30)
        return
    ticks = 4 if is_narrow else 6
    if log:
        axes.set_xscale("log")
        if values.max() < 3 * values.min():
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
        elif values.max() < 50 * values.min():
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if is_narrow else (1, 2, 5)))
        else:
            axes.xaxis.set_major_locator(ticker.LogLocator(numticks=ticks))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        is_whole = all(isinstance(value, int) for value in values)
        axes.xaxis.set_major_locator(
            ticker.MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=is_whole)
        )
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
