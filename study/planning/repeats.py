"""A row's repeats, and how each one's cell follows from searches and from other rows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from study.planning.data_settings import DataSettings
from study.planning.rows import Row
from study.planning.settings import Configured
from study.results.records import TrialRecord
from study.search.search import Search, winner
from trainables.blend.model import blend_of
from trainables.cell import Cell
from trainables.data import Split


@dataclass(frozen=True)
class Repeat:
    """One seed of one row."""

    seed: int
    split_seed: int
    load_split: Callable[[], Split]
    """A plan of many seeds cannot hold all of its splits, so it makes each again when asked."""
    configured: Configured
    untuned: Cell
    uses_order: bool
    search: Search | None = None
    winner: TrialRecord | None = None
    members: Sequence["Repeat"] = ()
    """For a blend of other rows, their repeats of the same seed."""

    @functools.cached_property
    def cell(self) -> Cell | None:
        """The cell to train. None while its search, or a member's, has no winner."""
        if self.members:
            methods = [each.cell.method for each in self.members if each.cell]
            if len(methods) < len(self.members):
                return None
            return replace(self.untuned, method=blend_of(methods, self.untuned.method))
        if self.search is None:
            return self.untuned
        if self.winner is None:
            return None
        method = self.untuned.method.with_settings(self.winner.values)
        return replace(self.untuned, method=method, label=f"{self.untuned.label} tuned")

    def with_stored_work(self, results: Path, trials: int) -> Self:
        """Return the repeat with its search's winner, if the results folder has one."""
        best = winner(self.search.summary(results), trials) if self.search else None
        members = [each.with_stored_work(results, trials) for each in self.members]
        found = replace(self, winner=best, members=members)
        # Any seed gives a model without randomness the same numbers, and a stored cell may bear
        # this repeat's own.
        with_own_seed = replace(found, untuned=replace(self.untuned, seed=self.seed))
        if with_own_seed.cell and with_own_seed.cell.folder(results).finished:
            return with_own_seed
        return found


@dataclass(frozen=True)
class PlannedRow:
    """A row, with its repeats and the data that they train on."""

    row: Row
    repeats: Sequence[Repeat]
    data: DataSettings


def with_members(row: PlannedRow, rows: Sequence[PlannedRow]) -> PlannedRow:
    """Give a blend that names no members the study's other rows, except those with a plug-in."""
    method = row.repeats[0].untuned.method
    if not method.members or "encoder.members" in method.overrides:
        return row
    others = [each for each in rows if each.data == row.data and _can_be_member(each.row)]
    if not others:
        return row
    note = f"Blends {', '.join(each.row.title for each in others)}."
    repeats = []
    for repeat, *members in zip(*(each.repeats for each in [row, *others]), strict=True):
        # The blend needs ages if any member does.
        like = next((each for each in members if each.uses_order), repeat)
        untuned = replace(
            repeat.untuned,
            method=blend_of([each.untuned.method for each in members], repeat.untuned.method),
            data_hash=like.untuned.data_hash,
            selection_hash=like.untuned.selection_hash,
        )
        configured = replace(repeat.configured, notes=[*repeat.configured.notes, note])
        own = replace(repeat, untuned=untuned, configured=configured, members=members)
        repeats.append(replace(own, load_split=like.load_split, uses_order=like.uses_order))
    return replace(row, repeats=repeats)


def _can_be_member(row: Row) -> bool:
    return not (row.definition.members or row.definition.sources)
