"""Packs a study's figures for the page."""

import base64
import io
import json
from collections.abc import Iterable, Mapping

from PIL import Image

from study.report.figures.chart import LAYOUT
from study.report.page.records import Picture

_COLOURS = 128
_LARGEST_WEBP = (16383, 16383)


def encoded(files: Mapping[str, bytes], names: Iterable[str]) -> dict[str, str]:
    """Return those of the named files that exist, in base64."""
    return {name: base64.b64encode(files[name]).decode() for name in names if name in files}


def picture(name: str, files: Mapping[str, bytes], endings: Iterable[str] = ()) -> Picture:
    """Return the figure of this name, offering its files that have these endings.

    A palette and lossless WebP take about a quarter of the PNG file's bytes.
    """
    image = Image.open(io.BytesIO(files[f"{name}.png"]))
    small = io.BytesIO()
    reduced = image.convert("RGB")
    reduced.thumbnail(_LARGEST_WEBP)
    reduced.quantize(_COLOURS).save(small, "webp", lossless=True)
    return Picture(
        name=name,
        caption=files[f"{name}.txt"].decode().strip(),
        webp=base64.b64encode(small.getvalue()).decode(),
        size=image.size,
        files=encoded(files, (f"{name}.{ending}" for ending in endings)),
        **json.loads(image.info[LAYOUT]),
    )
