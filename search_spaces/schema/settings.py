"""Stored settings: blocks of values, each with its source and the rows that it is for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt

from search_spaces.schema.toml import Schema, dotted, read_toml
from trainables.data import Task
from trainables.encoders import Encoder
from trainables.method import Method

FOLDER = Path(__file__).parents[1] / "settings"
Values = Annotated[dict[str, Any], BeforeValidator(dotted)]
Recipe = Literal["paper", "fast"]


@dataclass(frozen=True)
class DataCase:
    """The facts about a dataset that a rule can be limited by."""

    names: frozenset[str]
    task: Task
    pairs: int


class SettingsRule(Schema):
    """One `[[settings]]` block: values for the methods and datasets named, or for all."""

    values: Values = {}
    per_pair: Annotated[dict[str, PositiveFloat], BeforeValidator(dotted)] = {}
    """Values that grow with the data: this times its interactions, to the nearest power of two."""
    source: Literal["paper", "validation", "guess", "user"] = "user"
    tried: str | None = None
    """What the values were compared with, and on which data."""
    chosen_on_split: NonNegativeInt | None = None
    """The split whose validation rows chose the values. No other random split gets them."""
    lent_to_other_splits: bool = False
    """The other splits get them all the same, and their tables say so."""
    note: str | None = None
    """Printed under a table, for instance where training departs from a paper's."""
    datasets: list[str] = []
    encoders: list[str] = []
    losses: list[str] = []
    rows: list[str] = []
    family: Literal["table", "graph"] | None = None
    """Only encoders that start from one table of users and items, or knowledge-graph models."""
    in_batch: bool | None = None
    """Only losses that take their negatives from the batch, or only other losses."""
    task: Task | None = None
    least_pairs: PositiveInt | None = None
    """Only datasets with at least this many interactions."""
    most_pairs: PositiveInt | None = None
    """Only datasets with at most this many interactions."""

    @property
    def keys(self) -> list[str]:
        return [*self.values, *self.per_pair]

    @property
    def is_for_every_row(self) -> bool:
        """Whether it names no part, row or kind of method."""
        return (
            not (self.encoders or self.losses or self.rows or self.family) and self.in_batch is None
        )

    def values_for(self, data: DataCase) -> dict[str, Any]:
        """Return the values, with those of `per_pair` worked out for the dataset's size."""
        powers = {key: round(math.log2(share * data.pairs)) for key, share in self.per_pair.items()}
        return self.values | {key: 2 ** max(0, power) for key, power in powers.items()}

    def fits_data(self, data: DataCase) -> bool:
        """Tell whether the rule is for this dataset."""
        return (
            (self.least_pairs or 0) <= data.pairs <= (self.most_pairs or math.inf)
            and self.task in (None, data.task)
            and _names_any(self.datasets, data.names)
        )

    def fits_row(self, method: Method, label: str) -> bool:
        """Tell whether the rule is for this method, in a row of this label."""
        parts = method.parts
        model = parts["encoder"].cls
        families = {None: True, "table": issubclass(model, Encoder), "graph": model.needs_graph}
        return (
            families[self.family]
            and self.in_batch in (None, method.batch_spec().in_batch if method.loss else None)
            and _names_any(self.encoders, self._names_of(method, "encoder"))
            and _names_any(self.losses, self._names_of(method, "loss"))
            and _names_any(self.rows, [label])
        )

    def _names_of(self, method: Method, section: str) -> list[str]:
        return [method.parts[section].name] if section in method.parts else []


class _BuiltInRule(SettingsRule):
    """A user's class gets nothing meant for a built-in part, even if it has the same name.

    In `encoders` and `losses`, the name `plug-in` stands for any class of a user's.
    """

    def _names_of(self, method: Method, section: str) -> list[str]:
        is_plugin = getattr(method, section) in method.sources
        return ["plug-in"] if is_plugin else super()._names_of(method, section)


def _names_any(limit: list[str], names: Iterable[str]) -> bool:
    """An empty limit names everything."""
    return not limit or not {name.lower() for name in limit}.isdisjoint(map(str.lower, names))


class _File(Schema):
    settings: list[_BuiltInRule]


def has_settings(dataset: str) -> bool:
    """Tell whether any settings are stored for this dataset in particular."""
    return (FOLDER / "datasets" / f"{dataset}.toml").is_file()


def stored_rules(dataset: str, recipe: Recipe) -> list[SettingsRule]:
    """Return the rules for any dataset, then this dataset's own, the authors' and the recipe's."""
    names = ["default.toml", "rcl.toml", f"datasets/{dataset}.toml", "authors.toml"]
    names += [f"{recipe}.toml", f"{recipe}-methods.toml"]
    files = [FOLDER / name for name in names if (FOLDER / name).is_file()]
    return [rule for file in files for rule in read_toml(file, _File).settings]
