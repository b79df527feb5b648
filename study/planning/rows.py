"""A study's rows, and the settings that each one gets on a dataset."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from search_spaces.schema.outputs import Claim
from search_spaces.schema.ranges import Range
from search_spaces.schema.settings import Block, stored_blocks
from search_spaces.schema.space import own_ranges
from search_spaces.schema.study import MethodEntry, Study, parse_method
from study.datasets.dataset import Dataset
from study.display.names import find_row, match_row
from study.planning.options import Options
from trainables.data import Task
from trainables.errors import InputError, match_name
from trainables.method import Method

SPLIT_SEED, NEGATIVE_ROWS = "data.split_seed", "train.negative_rows"


@dataclass(frozen=True)
class Row:
    label: str
    method: Method
    """With the settings that define the row, swept ones included."""
    swept: Mapping[str, Any]
    group: str = field(default="", compare=False)
    added: bool = field(default=False, compare=False)

    @property
    def locked(self) -> set[str]:
        return {key.lower() for key in (*self.method.fixed, *self.method.overrides)}

    @property
    def title(self) -> str:
        values = ", ".join(f"{key.partition('.')[2]}={value}" for key, value in self.swept.items())
        return f"{self.label} ({values})" if values else self.label

    def open_part(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` that this row has and is not defined by."""
        keys = {key.lower(): key for key in self.method.keys if key.lower() not in self.locked}
        return {keys[key.lower()]: value for key, value in values.items() if key.lower() in keys}


@dataclass(frozen=True)
class Resolved:
    method: Method
    split_seed: int | None
    guesses: list[str]
    notes: list[str]


def rows_of(study: Study, options: Options) -> list[Row]:
    group = "Added" if any(entry.group for entry in study.methods) else ""
    entries = [*study.methods, *(MethodEntry(method=name, group=group) for name in options.add)]
    rows: dict[str, Row] = {}
    for entry in entries:
        for row in _swept_rows(entry, {**study.sweep, **options.sweep}):
            row = replace(row, added=entry not in study.methods)
            if rows.setdefault(row.title.lower(), row) != row:
                raise InputError(f"two different rows are called {row.title}; give one a label")
    _check_sweep(study.sweep, list(rows.values()))
    for block in study.settings:
        _check_block(block, list(rows.values()))
    own = [row.title for entry in study.methods for row in _swept_rows(entry, study.sweep)]
    for title in (title for figures in study.paper.values() for title in figures):
        match_name("row in [paper]", title, own)
    if study.against:
        match_name("row in against", study.against, own)
    for claim in study.claim:
        _check_claim(claim, own, list(rows.values()))
    return list(rows.values())


def _swept_rows(entry: MethodEntry, sweep: Mapping[str, list[Any]]) -> Iterable[Row]:
    method = parse_method(entry.method).with_settings(entry.set)
    label = entry.label or method.name
    keys = Row(label, method, {}).open_part(sweep)
    for values in itertools.product(*keys.values()):
        typed = method.with_settings(dict(zip(keys, values, strict=True))).settings()
        swept = {key: _plain(typed[key]) for key in keys}
        yield Row(label, method.with_settings(swept), swept, entry.group)


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def keys_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.method.keys))


def _check_sweep(keys: Iterable[str], rows: Sequence[Row]) -> None:
    for key in keys:
        match_name("swept key", key, keys_of(rows))
        if not any(key == swept.lower() for row in rows for swept in row.swept):
            raise InputError(f"{key} cannot be swept: it defines every method that has it")


def _check_claim(claim: Claim, titles: Sequence[str], rows: Sequence[Row]) -> None:
    for winner, losers in claim.beats.items():
        for title in (winner, *losers):
            match_name("row in [[claim]]", title, titles)
    for key in (claim.rises, claim.falls):
        if any(isinstance(row.swept.get(str(key)), str) for row in rows):
            raise InputError(f"a claim follows {key}, whose values are not numbers")


def _check_block(block: Block, rows: Sequence[Row]) -> None:
    for key in block.values:
        match_name("key", key, [*keys_of(rows), SPLIT_SEED])
    for section, names in [("encoder", block.encoders), ("loss", block.losses)]:
        parts = [row.method.parts[section].name for row in rows if section in row.method.parts]
        for name in names:
            match_name(f"{section} in [[settings]]", name, parts)
    for label in block.rows:
        match_name("row in [[settings]]", label, [row.label for row in rows])
    if SPLIT_SEED in block.values and (block.encoders or block.losses or block.rows):
        raise InputError(f"{SPLIT_SEED} must be the same for all rows, so that they compare")


def check_options(rows: Sequence[Row], options: Options, space: Mapping[str, Range]) -> list[str]:
    """Refuse names and values that fit no row, and say which rows `--set` and search skip."""
    for name in options.only:
        match_row("method", name, [each for row in rows for each in (row.label, row.title)])
    if options.against:
        match_row("row in --against", options.against, [row.title for row in rows])
    for key in options.settings:
        match_name("key", key, [*keys_of(rows), SPLIT_SEED])
    _check_sweep(options.sweep, rows)
    for row in rows:
        row.method.with_settings(row.open_part(options.settings))
    skipped = []
    for what, keys in [("--set", options.settings), ("the search of", space)]:
        for key in keys:
            if labels := ", ".join(dict.fromkeys(row.label for row in rows if key in row.locked)):
                skipped.append(f"{what} {key} is skipped where it defines the row: {labels}")
    return skipped


def ranges_for(
    row: Row, method: Method, space: Mapping[str, Range], options: Options
) -> dict[str, Range]:
    """`--set` wins over a search, so what it sets is not searched."""
    if options.trials and (options.space or "default").lower() == "default":
        space = {**space, **own_ranges(method)}
    ranges = row.open_part({key: space[key] for key in space if key not in options.settings})
    if NEGATIVE_ROWS in ranges:
        raise InputError(f"{NEGATIVE_ROWS} is one setting for a whole table; it cannot be searched")
    if (span := ranges.get("train.penalty")) and span.choices:
        model = method.parts["encoder"].cls
        suited = [each for each in span.choices if each != "batch" or each in model.penalties]
        ranges["train.penalty"] = Range(choices=suited or span.choices)
    for key, span in ranges.items():
        for value in span.extremes:
            try:
                method.with_settings({key: value})
            except InputError as error:
                raise InputError(f"the search space does not suit {row.label}: {error}") from error
    return ranges


def is_wanted(row: Row, options: Options) -> bool:
    return not options.only or any(find_row(name, options.only) for name in (row.label, row.title))


def resolve(row: Row, dataset: Dataset, task: Task, study: Study, options: Options) -> Resolved:
    """Later wins: the class's default, the dataset's settings, the study's, `--set`."""
    blocks = [*stored_blocks(dataset.name), *study.settings, Block(values=dict(options.settings))]
    case = row.method, row.label, dataset.name, task, len(dataset.positives)
    blocks = [block for block in blocks if block.applies_to(*case)]
    origins = {key: block for block in blocks for key in block.values}
    values = {key: block.values[key] for key, block in origins.items()}
    split_seed = values.get(SPLIT_SEED)
    if split_seed is not None and not (type(split_seed) is int and 0 <= split_seed < 2**32):
        raise InputError(f"{SPLIT_SEED} = {split_seed!r}: expected a whole number, 0 or more")
    method = row.method.with_settings(row.open_part(values))
    used = [key for key in row.open_part(method.effective_settings()) if key.lower() in origins]
    return Resolved(
        method,
        split_seed,
        guesses=[key for key in used if origins[key.lower()].source == "guess"],
        notes=list(dict.fromkeys(note for key in used if (note := origins[key.lower()].note))),
    )
