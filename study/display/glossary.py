"""What the name of each encoder and loss stands for. It spares importing their classes."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

BY_KIND: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_suffix(".toml").read_text("utf-8")
)
MEANINGS = BY_KIND["encoders"] | BY_KIND["losses"]


def explained(method: str) -> dict[str, str]:
    """Return the meaning of each part of `ENCODER+LOSS`, by the part's name."""
    # A plus may also end a name, as in LightGCN++, or stand in the path of a user's file.
    pair = re.fullmatch(r"(.+?:\w+|[^/:+]+\+*)\+([^+].*)", method)
    meanings = {}
    for part in pair.groups() if pair else [method]:
        file, _, name = part.rpartition(":")
        meanings[name] = (
            f"A class of your own, in {Path(file).name}." if file else MEANINGS.get(name, "")
        )
    return meanings


def spelt_out(texts: Iterable[str]) -> dict[str, str]:
    """Return the full name of each abbreviation in the texts: what precedes its meaning's colon."""
    words = re.findall(r"\b[A-Z]{2,}\b", " ".join(texts))
    full = {word: MEANINGS.get(word, "").partition(": ") for word in words}
    return {word: name for word, (name, colon, _) in full.items() if colon}
