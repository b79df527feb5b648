"""Starts a study's rows from the settings that another study's searches chose."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from search_spaces.schema.settings import SettingsRule
from search_spaces.schema.study import split_method
from study.datasets.dataset import Dataset
from study.display.names import find_row, match_row
from study.planning.rows import Row
from study.results.records import PlanRecord, RowRecord
from trainables.data import Task
from trainables.errors import InputError


@dataclass(frozen=True)
class TunedRows:
    """The rows of a tuned study on one dataset."""

    study: str
    rows: Sequence[RowRecord]
    is_for_all: bool
    """One row was named, and every row starts from it."""
    splits_share_test: bool
    select_on: str | None

    @classmethod
    def find(
        cls, reference: str, stored: Sequence[PlanRecord], dataset: Dataset, task: Task
    ) -> Self:
        """Look up `STUDY` or `STUDY:ROW` among a results folder's plans, newest first."""
        name, _, row_name = (part.strip() for part in reference.partition(":"))
        tuned = [p for p in stored if p.trials and (p.data_key, p.task) == (dataset.key, task)]
        plans = [plan for plan in tuned if plan.study.lower() == name.lower()]
        if not plans:
            others = ", ".join(dict.fromkeys(plan.study for plan in tuned))
            remedy = f"choose from {others}" if others else "run it with --tune N first"
            raise InputError(f"no study {name!r} was tuned on {dataset.name} here; {remedy}")
        rows = {row.title: row for plan in reversed(plans) for row in plan.rows}
        if row_name:
            title = match_row(f"row of {name}:", row_name, list(rows))
            rows = {title: rows[title]}
        newest, has_test = plans[0], dataset.test is not None
        return cls(newest.study, list(rows.values()), bool(row_name), has_test, newest.select_on)

    def check(self, rows: Sequence[Row]) -> None:
        """Refuse a study of which no row would start from a tuned one."""
        if not any(self._source(row) for row in rows):
            raise InputError(
                f"{self.study} has none of these methods; name the row to start from, as in "
                f"{self.study}:{self.rows[-1].title}"
            )

    def rules_for(self, row: Row, split_seed: int) -> list[SettingsRule]:
        """Return the settings that a row takes over on one split."""
        source = self._source(row)
        if source is None or not any(repeat.search for repeat in source.cells):
            return []
        values = source.defined_by | self._winner(source, split_seed)
        guesses = {key: values[key] for key in source.guesses if key in values}
        return [SettingsRule(values=values), SettingsRule(values=guesses, source="guess")]

    def note_for(self, row: Row) -> list[str]:
        """Return what a table says of a row that does not start from the row of its own name."""
        source = self._source(row)
        if source is None:
            return [f"Not tuned, since {self.study} does not have this method."]
        return [] if source.label == row.label else [f"Has the settings tuned for {source.title}."]

    def _source(self, row: Row) -> RowRecord | None:
        """Return the tuned row with this row's name or, failing that, with its encoder and loss."""
        if self.is_for_all:
            return self.rows[0]
        method = _parts(row.definition.reference)
        alike = {each.title: each for each in self.rows if _parts(each.method) == method}
        if title := find_row(row.title, alike) or find_row(row.label, alike):
            return alike[title]
        if len(alike) > 1:
            raise InputError(
                f"{row.label} could start from {' or '.join(alike)}; name one, as in "
                f"{self.study}:{next(iter(alike))}"
            )
        return next(iter(alike.values()), None)

    def _winner(self, source: RowRecord, split_seed: int) -> dict:
        """One split's validation rows are another's test rows, so a winner stays on its split."""
        winners = {each.split_seed: each.winner for each in source.cells if each.winner}
        if not winners:
            raise InputError(f"the search of {source.title} in {self.study} has no winner yet")
        if split_seed not in winners and not self.splits_share_test:
            raise InputError(
                f"{self.study} tuned {source.title} on splits {sorted(winners)}, and not on split "
                f"{split_seed}; tune it with as many --seeds, or give "
                f"--set data.split_seed={min(winners)}"
            )
        winner = winners.get(split_seed, winners[min(winners)])
        if winner.inert is None:
            raise InputError(
                f"{self.study} was stored without all of its winners' settings; run its command "
                "again with --recipe paper, which trains nothing"
            )
        return winner.inert | winner.settings


def _parts(method: str) -> list[str]:
    return [Path(part).name.lower() for part in split_method(method)]
