"""How things are called in every output."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from trainables.errors import match_name


class OnDataset(Protocol):
    """A plan, a cell or a search."""

    @property
    def dataset(self) -> str: ...

    @property
    def synthetic(self) -> bool: ...


def dataset_title(record: OnDataset | Mapping[str, Any]) -> str:
    """Return the dataset's name, marked if its data is generated."""
    fields = record if isinstance(record, Mapping) else vars(record)
    return fields["dataset"] + (" (synthetic)" if fields["synthetic"] else "")


def find_row(name: str, titles: Iterable[str]) -> str | None:
    """Return the title that `name` means, in any letter case and with `+` or `-`, if any."""
    plain = {title.lower().replace("+", "-"): title for title in titles}
    return plain.get(name.lower().replace("+", "-"))


def match_row(kind: str, name: str, titles: Sequence[str]) -> str:
    """Return the title that `name` means, or raise `InputError` with a suggestion."""
    return find_row(name, titles) or match_name(kind, name, titles)


def without_password(text: str) -> str:
    """Return `text` with the user and password taken out of every address."""
    return re.sub(r"://[^/\s]*@", "://", text)


def has_password(address: str) -> bool:
    """Return whether an address holds a user or a password."""
    return without_password(address) != address
