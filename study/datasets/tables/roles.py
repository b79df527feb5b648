"""The roles that a table's columns may have, and the names that they usually go by."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

SKIPPED = "-"
ListRule = Literal["never", "if ragged", "unless a table", "always"]

_USERS = "user customer member visitor client account reviewer"
_ITEMS = "item product movie artist track song book article business game video anime recipe"
_RARER_ITEMS = "venue location poi tracks app news"
_TIMES = "time date ts tdat createdat eventtime eventdate unixtime unixreviewtime"


def _ids(nouns: str) -> list[str]:
    return [noun + ending for noun in nouns.split() for ending in ("id", "", "idx", "index")]


_USUAL = {
    "user": [_ids("user"), [*_ids(_USERS), "uid", "username"], ["userprocid"]],
    "item": [
        _ids("item"),
        [*_ids(_ITEMS), "iid", "asin", "parentasin", "isbn", "sku"],
        [*(f"{noun}id" for noun in _RARER_ITEMS.split()), "itemprocid", "stockcode"],
    ],
    "rating": [["rating"], ["ratings", "stars", "score", "overall", "bookrating", "weight"]],
    "label": [["label"], ["clicked", "click", "isclick", "liked"]],
    "time": [["timestamp", "datetime"], _TIMES.split(), ["invoicedate"]],
    "head": [[*_ids("head"), "h", "subject"]],
    "relation": [[*_ids("relation"), "r", "predicate"]],
    "tail": [[*_ids("tail"), "t", "object"]],
    "entity": [_ids("entity")],
}
"""For each role, its names in tiers. A tier counts only if the header has none of those before."""


def _plain(name: str) -> str:
    """Drop case, punctuation, and the type that RecBole writes after a name."""
    return re.sub(r":(token|float)$|[\W_]", "", name.strip().lower())


def usual_columns(role: str, header: Sequence[str]) -> list[list[int]]:
    """For each tier of a role's usual names, list the columns that have one."""
    names = list(map(_plain, header))
    # `artist_id` beside `artist` is the same thing, and the safer of the two.
    names = ["" if f"{name}id" in names else name for name in names]
    return [[n for n, name in enumerate(names) if name in tier] for tier in _USUAL[role]]


@dataclass(frozen=True)
class Wanted:
    """The roles to read from a table, and what is known of where they stand."""

    needed: Sequence[str]
    optional: Sequence[str] = ()
    named: Mapping[str, str | int | bool] = field(default_factory=dict)
    """A column's name, its number from 1, or False for none. Under SKIPPED, the number of the
    last column that a list of roles skips."""
    in_order: bool = False
    """Whether a table of just the needed columns has them in this order, unless it names them."""
    assumed: Sequence[str] = ()
    """The roles in order that the file's name implies. A header that names a role beats them."""
    lists: ListRule = "never"
    """When a text is read as lines of `user item item ...`."""

    @property
    def roles(self) -> list[str]:
        """The needed roles, then the optional ones."""
        return [*self.needed, *self.optional]

    @property
    def numbered(self) -> dict[str, int]:
        """The place, from 0, of each role that was given by its number."""
        given = {role: self.named.get(role) for role in self.roles}
        return {role: number - 1 for role, number in given.items() if type(number) is int}

    def matches(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role, list the columns that it could mean."""
        return {role: self._matches(role, header) for role in self.roles}

    def _matches(self, role: str, header: Sequence[str]) -> list[int]:
        given = self.named.get(role)
        if isinstance(given, str):
            exact = [n for n, name in enumerate(header) if name.strip() == given]
            return exact or [
                n for n, name in enumerate(header) if _plain(name) == _plain(given) != ""
            ]
        tiers = [] if given is False else usual_columns(role, header)
        found = next(filter(None, tiers), [])
        names = [_plain(header[n]) for n in found]
        # Amazon's `parent_asin` is a product, and `asin` one of its sizes or colours.
        return [n for n, name in zip(found, names, strict=True) if f"parent{name}" not in names]

    def is_header(self, row: Sequence[str]) -> bool:
        """Say whether a row names every needed role."""
        return all(self._matches(role, row) for role in self.needed)
