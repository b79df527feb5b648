"""What one search is, and what it has found so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from search_spaces.schema.ranges import Range
from study.results.records import SearchRecord, TrialRecord
from trainables.cell.select import Selection
from trainables.data import SelectionData
from trainables.method import Method
from trainables.storage import names
from trainables.storage.files import content_key


@dataclass(frozen=True, eq=False)
class Search:
    """The search of one row's settings on one split."""

    first: Selection
    """The first trial, which has the default settings."""
    ranges: Mapping[str, Range]
    load_data: Callable[[], SelectionData]
    display: Mapping[str, Any]
    owner: str = ""
    """Sets it apart from other commands' searches of the same settings, if it must be."""
    starts_nearby: bool = False
    """Its first trials stay near the best so far, which pays if there may be only a few."""

    @property
    def method(self) -> Method:
        """The row's method, with its default settings."""
        return self.first.method

    @property
    def seed(self) -> int:
        """The training seed of every trial."""
        return self.first.seed

    @property
    def data(self) -> SelectionData:
        """The training and validation data, made again if it is no longer in memory."""
        return self.load_data()

    @cached_property
    def key(self) -> str:
        """The number of trials stays out, so that a larger one extends the same search."""
        # A setting with no effect in the first trial may have one in a later trial.
        defaults, settings = replace(self.method, overrides={}).settings(), self.method.settings()
        changed = {key: value for key, value in settings.items() if value != defaults[key]}
        owner = [self.owner] if self.owner else []
        return content_key([self.first.key, changed, self.ranges_record(), *owner])

    def ranges_record(self) -> dict[str, Any]:
        """Return the ranges as plain values."""
        return {key: span.model_dump(exclude_defaults=True) for key, span in self.ranges.items()}

    def selection(self, values: Mapping[str, Any]) -> Selection:
        """Return the select stage of the trial that has these values."""
        return replace(self.first, method=self.method.with_settings(values))

    def journal_file(self, results: Path) -> Path:
        """Return the path of Optuna's journal."""
        return results / names.SEARCHES / self.key / names.JOURNAL

    def summary_file(self, results: Path) -> Path:
        """Return the path of the journal's summary."""
        return self.journal_file(results).with_name(names.SEARCH)

    def summary(self, results: Path) -> SearchRecord | None:
        """Read what the search has found. None if it has not started."""
        file = self.summary_file(results)
        return SearchRecord.read(file) if file.exists() else None


def trials_left(summary: SearchRecord | None, budget: int) -> int:
    """Count the trials, of the first `budget`, that have not ended."""
    if summary is None:
        return budget
    trials = summary.trials[:budget]
    unasked = 0 if summary.exhausted else budget - len(trials)
    return unasked + sum(trial.state == "running" for trial in trials)


def winner(summary: SearchRecord | None, budget: int) -> TrialRecord | None:
    """Return the best of the first `budget` trials, once they have all ended."""
    if summary is None or trials_left(summary, budget):
        return None
    complete = [trial for trial in summary.trials[:budget] if trial.state == "complete"]
    return max(complete, key=lambda trial: trial.value or 0, default=None)
