"""The settings and the search ranges that a row gets on a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.schema.ranges import Range
from search_spaces.schema.settings import DataCase, SettingsRule
from search_spaces.schema.space import Space
from study.planning.options import Options
from study.planning.rows import Row
from trainables.errors import InputError
from trainables.method import Method

NEGATIVE_ROWS = "train.negative_rows"


@dataclass(frozen=True)
class Configured:
    """A row's method with a dataset's settings, and what a table must say about them."""

    method: Method
    guesses: list[str]
    notes: list[str]


def configure(
    row: Row,
    rules: Sequence[SettingsRule],
    data: DataCase,
    test_split: int | None,
    *,
    lends: bool = True,
) -> Configured:
    """Apply the rules to the row, later ones winning.

    `test_split` is the seed that drew the test rows, or None if no seed changes them. Without
    `lends`, the row gets no setting that another split's validation rows chose.
    """

    def chosen_elsewhere(rule: SettingsRule) -> bool:
        return test_split is not None and rule.chosen_on_split not in (None, test_split)

    values: dict[str, Any] = {}
    origins: dict[str, SettingsRule] = {}
    for rule in rules:
        allowed = (lends and rule.lent_to_other_splits) or not chosen_elsewhere(rule)
        if allowed and rule.fits_data(data) and rule.fits_row(row.definition, row.label):
            values |= rule.values_for(data)
            origins |= dict.fromkeys(rule.keys, rule)
    method = row.definition.with_settings(row.open_part(values))
    in_effect = row.open_part(method.effective_settings())
    used = {key: origins[key.lower()] for key in in_effect if key.lower() in origins}
    notes = [rule.note for rule in used.values() if rule.note]
    notes += [_lent_note(rule) for rule in used.values() if chosen_elsewhere(rule)]
    guesses = [key for key, rule in used.items() if rule.source == "guess"]
    return Configured(method, guesses, list(dict.fromkeys(notes)))


def _lent_note(rule: SettingsRule) -> str:
    return (
        f"Some settings were chosen on split {rule.chosen_on_split}, whose validation rows overlap "
        "the other splits' test rows, so those scores may be a little high. --tune avoids this."
    )


def ranges_for(row: Row, method: Method, space: Space, options: Options) -> dict[str, Range]:
    """Return what a search may change in this row. What `--set` gives is not searched."""
    offered = space.ranges_for(method)
    ranges = row.open_part({key: offered[key] for key in offered if key not in options.settings})
    if NEGATIVE_ROWS in ranges:
        raise InputError(f"{NEGATIVE_ROWS} is one setting for a whole table; it cannot be searched")
    if not method.batch_spec().in_batch:
        ranges.pop("train.block_size", None)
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
