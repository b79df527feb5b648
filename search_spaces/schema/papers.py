"""The scores that papers print, each stored once."""

import functools
import tomllib
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "papers"

Printed = dict[str, dict[str, dict[str, float]]]
"""Dataset -> row -> metric -> the figure that the paper prints."""


def paper_names() -> list[str]:
    """List the files of printed figures."""
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


@functools.cache
def read_paper(name: str) -> Printed:
    """Return the figures in one of those files."""
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
