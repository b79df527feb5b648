"""A study's rows: its methods, once for each swept value."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from search_spaces.schema.study import MethodEntry, Study, parse_method
from study.display.names import find_row
from study.planning.data_settings import SWEPT_DATA_KEYS, data_settings
from study.planning.options import Options
from trainables.errors import InputError
from trainables.method import Method


@dataclass(frozen=True)
class Row:
    """One line of a study's table, before any dataset's settings are applied."""

    label: str
    definition: Method
    """With the settings that define the row, swept ones included."""
    swept: Mapping[str, Any]
    group: str = field(default="", compare=False)
    added: bool = field(default=False, compare=False)

    @property
    def locked(self) -> set[str]:
        """The keys that define the row, which neither `--set` nor a search may change."""
        return {key.lower() for key in (*self.definition.fixed, *self.definition.overrides)}

    @property
    def title(self) -> str:
        """The label, with any swept values."""
        values = ", ".join(f"{key.partition('.')[2]}={value}" for key, value in self.swept.items())
        return f"{self.label} ({values})" if values else self.label

    def open_part(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `values` that this row has and is not defined by."""
        locked = self.locked
        keys = {key.lower(): key for key in self.definition.keys if key.lower() not in locked}
        return {keys[key.lower()]: value for key, value in values.items() if key.lower() in keys}

    def is_wanted(self, options: Options) -> bool:
        """Tell whether `--only` lets this row train."""
        names = self.label, self.title
        return not options.only or any(find_row(name, options.only) for name in names)


def rows_of(study: Study, options: Options) -> list[Row]:
    """Return the study's rows, with those of `--add` and `--sweep`."""
    group = "Added" if any(entry.group for entry in study.methods) else ""
    entries = [*study.methods, *(MethodEntry(method=name, group=group) for name in options.add)]
    rows: dict[str, Row] = {}
    for entry in entries:
        for row in _swept_rows(entry, {**study.sweep, **options.sweep}):
            row = replace(row, added=entry not in study.methods)
            if rows.setdefault(row.title.lower(), row) != row:
                raise InputError(f"two different rows are called {row.title}; give one a label")
    return list(rows.values())


def own_titles(study: Study) -> list[str]:
    """Return the titles of the rows that the study has when no option changes them."""
    return [row.title for entry in study.methods for row in _swept_rows(entry, study.sweep)]


def keys_of(rows: Iterable[Row]) -> list[str]:
    """Return every key that any of the rows has."""
    return list(dict.fromkeys(key for row in rows for key in row.definition.keys))


def _swept_rows(entry: MethodEntry, sweep: Mapping[str, list[Any]]) -> Iterator[Row]:
    method = parse_method(entry.method).with_settings(entry.set)
    label = entry.label or method.name
    own = Row(label, method, {}).open_part(sweep)
    keys = own | {key: sweep[key] for key in SWEPT_DATA_KEYS if key in sweep}
    for values in itertools.product(*keys.values()):
        given = dict(zip(keys, values, strict=True))
        data_settings(given)
        typed = given | method.with_settings({key: given[key] for key in own}).settings()
        swept = {key: _without_fraction(typed[key]) for key in keys}
        yield Row(label, method.with_settings({key: swept[key] for key in own}), swept, entry.group)


def _without_fraction(value: Any) -> Any:
    """A title says gamma=1, not gamma=1.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
