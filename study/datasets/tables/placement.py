"""Which column has which role. Where that is unclear, the error suggests a `--columns` option."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from study.datasets.tables.roles import SKIPPED, Wanted, usual_columns
from trainables.errors import InputError

SAMPLE_ROWS = 200
GAPS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
WITH_A_DIGIT = re.compile(r".*\d.*")
DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(\d\d)?|\d{4}-[01]\d)([T ,].*)?"
    r"|(\w{3,9},? )?(\d\d?\.?[- ][^\W\d]{3,9}\.?|[^\W\d]{3,9}\.? \d\d?\w{0,2}),?[- ]\d\d(\d\d)?\b.*"
    r"|(19|20)\d\d[01]\d[0-3]\d(T?\d{6}Z?)?|\d\d? \d\d?, \d{4}"
    r"|\d\d?/?[A-Za-z]{3}/?\d{4}\b.*|\d{4}[^\W\d]\d\d?\D\d\d?\D.*|\d\d?:\d\d(:\d\d)?,? .*\d{4}"
)
_DECIMAL = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_UNIX_TIME = re.compile(r"(1\d|[89])\d{8}(\d{3}){0,3}(\.\d+)?")
_LIKE_A_TIME = re.compile(r"(?i:([\W_]date|timestamp|[ _](at|time|ts)))$|[a-z](At|Time|Date)$")
_LIKE_AN_ID = re.compile(r"(?i)(id|no|number|code)$")


class MissingColumn(InputError):
    """A role that is needed, or that was named, has no column."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


@dataclass(frozen=True)
class Sample:
    """The start of a table, as text."""

    where: str
    header: Sequence[str]
    """Empty if there is none."""
    rows: Sequence[Sequence[str]]

    @property
    def names(self) -> Sequence[str]:
        """The columns' names, or their numbers if there is no header."""
        return self.header or [f"column {n + 1}" for n in range(len(self.rows[0]))]

    def values(self, place: int) -> list[str]:
        """List the values of one column, without its gaps."""
        values = (row[place].strip() for row in self.rows if place < len(row))
        return [value for value in values if value.lower() not in GAPS]

    def mostly(self, place: int, pattern: re.Pattern[str], share: float = 0.8) -> bool:
        """Say whether over `share` of a column's values match a pattern."""
        values = self.values(place)
        return sum(bool(pattern.fullmatch(value)) for value in values) > share * len(values)

    def has_times(self, place: int) -> bool:
        """Say whether a column's values are dates or Unix times, and not the numbers of ids."""
        if _LIKE_AN_ID.search(self.names[place]) and self.mostly(place, NUMBER):
            return False
        return self.mostly(place, DATE) or self.mostly(place, _UNIX_TIME)


@dataclass(frozen=True)
class Placement:
    """The place of each role's column, from 0."""

    wanted: Wanted
    sample: Sample
    places: Mapping[str, int]

    @property
    def names(self) -> dict[str, str]:
        """Each role's column, as the file calls it."""
        return {role: self.sample.names[place] for role, place in self.places.items()}

    @property
    def unused(self) -> list[int]:
        """The columns that have no role, and that the user did not skip."""
        skipped = int(self.wanted.named.get(SKIPPED, 0))
        return [n for n in range(skipped, len(self.sample.names)) if n not in self.places.values()]

    def option(self, **changes: int | None) -> str:
        """Spell the option that gives these places, after `changes`. None ignores a role."""
        named, names = self.wanted.named, self.sample.names
        ignored = [r for r in self.wanted.roles if named.get(r) is False or SKIPPED in named]
        places = {**self.places, **{r: None for r in ignored if r not in self.places}, **changes}
        if self.sample.header:
            words = [f"{role}={self._spelled(place)}" for role, place in places.items()]
        else:
            roles = {place: role for role, place in places.items()}
            words = [roles.get(place, SKIPPED) for place in range(len(names))]
        text = ",".join(words)
        return f"--columns{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"

    def _spelled(self, place: int | None) -> str:
        if place is None:
            return SKIPPED
        name = self.sample.header[place]
        is_clear = re.fullmatch(r"[^\W\d][\w .:-]*", name) and self.sample.header.count(name) == 1
        return name if is_clear else str(place + 1)

    def notes(self) -> list[str]:
        """Name each other column that could have been the item."""
        if "item" not in self.places or "item" in self.wanted.named:
            return []
        others = [n for tier in usual_columns("item", self.sample.header) for n in tier]
        return [
            f"the item is {self.names['item']!r}; for {self.sample.header[n]!r}, add "
            + self.option(item=n)
            for n in others
            if n in self.unused
        ]


def find_columns(wanted: Wanted, sample: Sample) -> Placement:
    """Give each role its column: by the user's word, by the header, or by the file's name."""
    wanted = _with_assumed(wanted, sample)
    matches = wanted.matches(sample.header)
    matches |= {role: [n] if n < len(sample.names) else [] for role, n in wanted.numbered.items()}
    taken = {n for role in wanted.named for n in matches.get(role, ())}
    taken |= set(range(int(wanted.named.get(SKIPPED, 0))))
    for role in matches.keys() - wanted.named.keys():
        matches[role] = [n for n in matches[role] if n not in taken]
    placement = Placement(wanted, sample, {role: n[0] for role, n in matches.items() if n})
    for role, found in matches.items():
        if not found and (role in wanted.needed or wanted.named.get(role)):
            raise MissingColumn(f"{sample.where}: {_missing(role, placement)}", role)
        if len(found) > 1:
            names = " or ".join(repr(sample.header[n]) for n in found)
            remedy = (
                "rename the others" if wanted.in_order else f"choose, as in {placement.option()}"
            )
            raise InputError(f"{sample.where}: the {role} could be {names}; {remedy}")
    _check(placement)
    return placement


def _with_assumed(wanted: Wanted, sample: Sample) -> Wanted:
    """Number the roles that the file's name, or the order of its columns, implies."""
    found = wanted.matches(sample.header)
    filled = [n for n, cell in enumerate(sample.header or sample.rows[0]) if cell.strip()]
    is_named = any(found[role] or role in wanted.named for role in wanted.needed[:2])
    ends_in_numbers = all(sample.mostly(n, _DECIMAL, 0.5) for n in filled[2:])
    numbers = {}
    if wanted.in_order and len(filled) == len(wanted.needed):
        roles = [role for role in wanted.needed if not found[role]]
        free = [n + 1 for n in filled if [n] not in found.values()]
        numbers = dict(zip(roles, free, strict=False))
    elif not is_named and 2 <= len(filled) <= len(wanted.assumed) and ends_in_numbers:
        numbers = dict(zip(wanted.assumed, range(1, len(filled) + 1), strict=False))
    return replace(wanted, named={**numbers, **wanted.named})


def _check(placement: Placement) -> None:
    wanted, sample, places = placement.wanted, placement.sample, placement.places
    for first, second in combinations(places, 2):
        if places[first] == places[second]:
            raise InputError(
                f"{sample.where}: one column cannot be both the {first} and the {second}"
            )
    if "time" not in wanted.roles or "time" in wanted.named:
        return
    if "time" in places:
        _check_no_better_time(placement)
        return
    for n in placement.unused:
        if _LIKE_A_TIME.search(sample.names[n]) or sample.has_times(n):
            raise InputError(
                f"{sample.where}: {sample.names[n]!r} may be the time of each row\n"
                f"  to split by it, add {placement.option(time=n)}\n"
                f"  to ignore it, {placement.option(time=None)}"
            )


def _check_no_better_time(placement: Placement) -> None:
    """A column called `time` may be a duration or a time of day, beside the real dates."""
    sample, named = placement.sample, placement.places["time"]
    dated = [n for n in placement.unused if sample.has_times(n)]
    if dated and not sample.has_times(named):
        first, second = sample.names[dated[0]], sample.names[named]
        raise InputError(
            f"{sample.where}: the time of each row could be {first!r} or {second!r}\n"
            f"  for the first, add {placement.option(time=dated[0])}\n"
            f"  for the second, {placement.option()}"
        )


def _missing(role: str, placement: Placement) -> str:
    """Say that a role has no column, and how to give it one."""
    wanted, sample = placement.wanted, placement.sample
    shown = ", ".join(sample.header or sample.rows[0])[:200]
    given = f" {wanted.named[role]!r}" if role in wanted.named else ""
    cause = f"there is no {role} column{given} among {shown!r}"
    if not sample.header and not given:
        cause = f"there is no header to name the columns, and the first row is {shown!r}"
    if wanted.in_order:
        return f"{cause}; give the file a header that names {', '.join(wanted.needed)}"
    guess = _guess(placement)
    if role not in guess.places or not {"user", "item"} <= guess.places.keys():
        return f"{cause}, and no other column could be the {role}"
    user, item = guess.places["user"], guess.places["item"]
    if (
        re.search(r"(?i)(items|ids|list|seq|sequence)$", sample.names[item])
        and len(sample.names) == 2
    ):
        return f"{cause}; if each line is a user and their items, add --columns user,items"
    if {"user", "item"} & placement.places.keys():
        return f"{cause}; name the roles, as in {guess.option()}"
    remedies = [
        f"if the user comes before the item, add {guess.option()}",
        f"if the item comes first, {guess.option(user=item, item=user)}",
    ]
    has_digits = any(sample.mostly(n, WITH_A_DIGIT) for n in range(len(sample.names)))
    users_repeat = len(set(sample.values(0))) < len(sample.rows)
    if not (sample.header or users_repeat or "time" in guess.places):
        remedies.append("if each line is a user and their items, --columns user,items")
    elif sample.header and not (placement.places or has_digits):
        unnamed = replace(guess, sample=replace(sample, header=[], rows=[sample.header]))
        remedies.append(f"if that line is no header, {unnamed.option()}")
    return "\n  ".join([cause, *remedies])


def _guess(placement: Placement) -> Placement:
    """Fill the open roles by the look of the columns. A guess is only ever suggested."""
    sample, places = placement.sample, dict(placement.places)
    free = [n for n, name in enumerate(sample.names) if name and n not in places.values()]

    def unlike_an_id(place: int) -> tuple[bool, bool]:
        has_fractions = sample.mostly(place, re.compile(r"-?\d+[.,]0*[1-9]\d*"), 0)
        return has_fractions or sample.has_times(place), not _LIKE_AN_ID.search(sample.names[place])

    def like_ratings(place: int) -> bool:
        return sample.mostly(place, re.compile(r"-?(10|\d)([.,]\d+)?"))

    open_roles = [role for role in ("user", "item") if role not in places]
    likeliest = sorted(free, key=unlike_an_id)[: len(open_roles)]
    places |= zip(open_roles, sorted(likeliest), strict=False)
    candidates = {
        "label": [n for n in free if not sample.header and set(sample.values(n)) == {"0", "1"}],
        "rating": list(filter(like_ratings, [] if sample.header else free)),
        "time": list(filter(sample.has_times, free)),
    }
    for role, columns in candidates.items():
        left = [n for n in columns if n not in places.values()]
        if left and role not in places and placement.wanted.named.get(role) is not False:
            places[role] = left[0]
    return replace(placement, places=places)
