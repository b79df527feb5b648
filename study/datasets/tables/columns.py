"""The columns that a table may have, and the names that they usually go by."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from trainables.errors import InputError

_USERS = "user customer member visitor client account reviewer"
_ITEMS = "item product movie artist track song book article business game video anime recipe"
_TIMES = "time date ts tdat createdat eventtime eventdate unixtime unixreviewtime"


def _ids(nouns: str) -> list[str]:
    return [noun + ending for noun in nouns.split() for ending in ("id", "", "idx", "index")]


_USUAL = {
    "user": [_ids("user"), [*_ids(_USERS), "uid", "username"]],
    "item": [_ids("item"), [*_ids(_ITEMS), "iid", "asin", "isbn", "sku"]],
    "rating": [["rating"], ["ratings", "stars", "score", "overall", "bookrating", "weight"]],
    "label": [["label"], ["clicked", "click", "isclick", "liked"]],
    "time": [
        ["timestamp", "datetime"],
        _TIMES.split(),
    ],
    "head": [[*_ids("head"), "h", "subject"]],
    "relation": [[*_ids("relation"), "r", "predicate"]],
    "tail": [[*_ids("tail"), "t", "object"]],
    "entity": [_ids("entity")],
}
"""For each role: the names that settle it, then those that do if none of the first is there."""

_LIKE_A_TIME = re.compile(r"(?i:([\W_]date|timestamp|[ _](at|time|ts)))$|[a-z](At|Time|Date)$")


def _plain(name: str) -> str:
    """RecBole writes a column's type after its name."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


@dataclass(frozen=True)
class Wanted:
    needed: Sequence[str]
    optional: Sequence[str] = ()
    named: Mapping[str, str | int | bool] = field(default_factory=dict)
    """A column's name, its number from 1, or False for none."""
    in_order: bool = False
    """Without a header, a table of just the needed columns has them in this order."""

    @property
    def numbered(self) -> dict[str, int]:
        return {role: n - 1 for role, n in self.named.items() if type(n) is int}

    def matches(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each role, the columns that it could mean."""
        found = {}
        for role in (*self.needed, *self.optional):
            given = self.named.get(role)
            if isinstance(given, str):
                tiers = [[n for n, name in enumerate(header) if name.strip() == given]]
                tiers.append(
                    [n for n, name in enumerate(header) if _plain(name) == _plain(given) != ""]
                )
            else:
                usual = [] if given is False else _USUAL[role]
                tiers = [
                    [n for n, name in enumerate(header) if _plain(name) in tier] for tier in usual
                ]
            found[role] = _ids_first(next(filter(None, tiers), []), header)
        return found

    def is_header(self, row: Sequence[str]) -> bool:
        found = self.matches(row)
        return all(found[role] for role in self.needed)

    def _filled_in_order(self, header: Sequence[str]) -> dict[str, int]:
        """The roles that the header does not name take the other columns, from the left."""
        found = self.matches(header)
        roles = [role for role in self.needed if not found[role]]
        others = [n for n, name in enumerate(header) if name and [n] not in found.values()]
        return dict(zip(roles, others, strict=False))

    def places(self, header: Sequence[str], where: str, is_made_up: bool = False) -> dict[str, int]:
        places = self.numbered
        if self.in_order and (is_made_up or sum(map(bool, header)) == len(self.needed)):
            places = self._filled_in_order(header)
        matches = self.matches(header)
        taken = {*places.values(), *(n for role in self.named for n in matches.get(role, ()))}
        for role, found in matches.items():
            if role in places:
                found = [places[role]] if places[role] < len(header) else []
            elif role not in self.named:
                found = [n for n in found if n not in taken]
            if len(found) > 1:
                names = " or ".join(repr(header[n]) for n in found)
                raise InputError(f"{where}: the {role} could be {names}; {_remedy(role)}")
            if found:
                places[role] = found[0]
            elif role in self.needed or self.named.get(role):
                given = f" {self.named[role]!r}" if role in self.named else ""
                shown = ", ".join(header)[:200]
                raise InputError(
                    f"{where}: there is no {role} column{given} among {shown!r}; {_remedy(role)}"
                )
        self._check(places, header, where)
        return places

    def _check(self, places: Mapping[str, int], header: Sequence[str], where: str) -> None:
        for first, second in combinations(places, 2):
            if places[first] == places[second]:
                raise InputError(f"{where}: one column cannot be both the {first} and the {second}")
        unused = [name for n, name in enumerate(header) if n not in places.values()]
        is_open = "time" in self.optional and "time" not in {*places, *self.named}
        if is_open and (name := next(filter(_LIKE_A_TIME.search, unused), None)):
            raise InputError(
                f"{where}: {name!r} may be the time of each row; in a dataset TOML, "
                f'give columns.time = "{name}" to split by it, or split = "user"'
            )


def _ids_first(places: list[int], header: Sequence[str]) -> list[int]:
    """`artist_id` beside `artist` is the same thing, and the safer of the two."""
    names = [_plain(header[n]) for n in places]
    return [n for n, name in zip(places, names, strict=True) if f"{name}id" not in names]


def _remedy(role: str) -> str:
    if role in ("head", "relation", "tail", "entity"):
        return f"give the file a header that calls it {role}"
    return f'name it in a dataset TOML, as in columns.{role} = "NAME", or give its number'
