"""How things are called in every output."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trainables.errors import match_name


def dataset_title(record: Mapping[str, Any]) -> str:
    """Of a plan, a cell or a search."""
    return record["dataset"] + (" (synthetic)" if record["synthetic"] else "")


def metric_title(metric: str) -> str:
    if metric == "f1_fixed":
        return "F1 at 0.5"
    name, at, cutoff = metric.partition("_at_")
    return (name.title() if name == "recall" else name.upper()) + (f"@{cutoff}" if at else "")


def find_row(name: str, titles: Iterable[str]) -> str | None:
    """Letter case aside, and whether `+` or `-` joins an encoder to its loss."""
    plain = {title.lower().replace("+", "-"): title for title in titles}
    return plain.get(name.lower().replace("+", "-"))


def match_row(kind: str, name: str, titles: Sequence[str]) -> str:
    """`find_row`, or an error with a suggestion."""
    return find_row(name, titles) or match_name(kind, name, titles)


def without_password(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def has_password(address: str) -> bool:
    return without_password(address) != address
