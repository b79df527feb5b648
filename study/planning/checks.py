"""What is refused before anything trains: names and values that fit no row."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from search_spaces.schema.outputs import Claim
from search_spaces.schema.settings import SettingsRule
from search_spaces.schema.space import Space
from search_spaces.schema.study import Study
from study.display.names import match_row
from study.planning.data_settings import DATA_KEYS, SWEPT_DATA_KEYS
from study.planning.options import Options
from study.planning.own_metrics import own_metric_records
from study.planning.rows import Row, keys_of, own_titles
from study.planning.settings import ranges_for
from trainables.errors import InputError, match_name


def check_study(study: Study, rows: Sequence[Row]) -> None:
    """Refuse a study file that names a row, a part or a key that it does not have."""
    _check_sweep(study.sweep, rows)
    for rule in study.settings:
        _check_rule(rule, rows)
    titles = own_titles(study)
    for figures in study.paper.values():
        for title in figures:
            match_name("row in [paper]", title, titles)
    if study.against:
        match_name("row in against", study.against, titles)
    for key, named in [("ours", study.ours), ("chosen_on_test", study.chosen_on_test)]:
        for title in named:
            match_name(f"row in {key}", title, titles)
    for claim in study.claim:
        _check_claim(claim, titles, rows)
    own_metric_records(study.metrics_named(), Path.cwd(), "")
    swept = {key for row in rows for key in row.swept}
    if len(swept) < 2 and any(figure.kind == "heatmap" for figure in study.figure):
        raise InputError("a heat map needs two swept keys; give --sweep KEY=A,B for each")


def check_options(rows: Sequence[Row], options: Options, space: Space) -> None:
    """Refuse options that fit none of a command's rows."""
    for name in options.only:
        match_row("method", name, [each for row in rows for each in (row.label, row.title)])
    if options.against:
        match_row("row in --against", options.against, [row.title for row in rows])
    for key in options.settings:
        match_name("key", key, [*keys_of(rows), *DATA_KEYS])
    _check_sweep(options.sweep, rows)
    for row in rows:
        row.definition.with_settings(row.open_part(options.settings))
    if space.is_users:  # a built-in space is for every method, so it may name more
        for key in space.ranges:
            match_name(f"key in {options.space}:", key, keys_of(rows))
    if options.trials and not any(ranges_for(row, row.definition, space, options) for row in rows):
        raise InputError("there is nothing to search: no method has an open key of the space")


def skipped_keys(rows: Sequence[Row], options: Options, space: Space) -> list[str]:
    """Return a line for each key that `--set` or the search leaves alone in some rows."""
    searched = dict.fromkeys(key for row in rows for key in space.ranges_for(row.definition))
    lines = []
    for what, keys in [("--set", options.settings), ("the search of", searched)]:
        for key in keys:
            if labels := ", ".join(dict.fromkeys(row.label for row in rows if key in row.locked)):
                lines.append(f"{what} {key} is skipped where it defines the row: {labels}")
    return lines


def _check_sweep(keys: Iterable[str], rows: Sequence[Row]) -> None:
    for key in keys:
        if key in DATA_KEYS and key not in SWEPT_DATA_KEYS:
            raise InputError(f"{key} cannot be swept: the rows would not be scored alike")
        match_name("swept key", key, [*keys_of(rows), *SWEPT_DATA_KEYS])
        if not any(key == swept.lower() for row in rows for swept in row.swept):
            raise InputError(f"{key} cannot be swept: it defines every method that has it")


def _check_claim(claim: Claim, titles: Sequence[str], rows: Sequence[Row]) -> None:
    for first, others in [*claim.beats.items(), *claim.trails.items(), *claim.same.items()]:
        for title in (first, *others):
            match_name("row in [[claim]]", title, titles)
    for key in (claim.rises, claim.falls):
        if any(isinstance(row.swept.get(str(key)), str) for row in rows):
            raise InputError(f"a claim follows {key}, whose values are not numbers")


def _check_rule(rule: SettingsRule, rows: Sequence[Row]) -> None:
    for key in rule.keys:
        match_name("key", key, [*keys_of(rows), *DATA_KEYS])
        if key in DATA_KEYS and not rule.is_for_every_row:
            raise InputError(f"{key} must be the same for all rows, so that they compare")
    for section, names in [("encoder", rule.encoders), ("loss", rule.losses)]:
        parts = [row.definition.parts.get(section) for row in rows]
        for name in names:
            match_name(f"{section} in [[settings]]", name, [part.name for part in parts if part])
    for label in rule.rows:
        match_name("row in [[settings]]", label, [row.label for row in rows])
