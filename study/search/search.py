"""What one search is, and what it has found so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from search_spaces.schema.ranges import Range
from trainables.cell.select import Selection
from trainables.data import SelectionData
from trainables.method import Method
from trainables.storage.files import content_key, read_json


@dataclass(frozen=True, eq=False)
class Search:
    method: Method
    """With the default settings, which are the first trial."""
    ranges: Mapping[str, Range]
    seed: int
    data: SelectionData
    display: Mapping[str, Any]

    @cached_property
    def key(self) -> str:
        """The number of trials stays out, so that a larger one extends the same search."""
        # A setting with no effect in the first trial may have one in a later trial.
        defaults = Method(self.method.encoder, self.method.loss).settings()
        changed = {key: v for key, v in self.method.settings().items() if v != defaults[key]}
        return content_key([self.selection({}).key, changed, self.ranges_record()])

    def ranges_record(self) -> dict[str, Any]:
        return {key: span.model_dump(exclude_defaults=True) for key, span in self.ranges.items()}

    def selection(self, values: Mapping[str, Any]) -> Selection:
        return Selection(
            self.method.with_settings(values), self.seed, self.data.task, self.data.fingerprint
        )

    def journal_file(self, results: Path) -> Path:
        return results / "searches" / self.key / "journal.log"

    def summary_file(self, results: Path) -> Path:
        return self.journal_file(results).with_name("search.json")

    def summary(self, results: Path) -> dict[str, Any]:
        file = self.summary_file(results)
        return read_json(file) if file.exists() else {"trials": [], "exhausted": False}


def trials_left(summary: Mapping[str, Any], budget: int) -> int:
    trials = summary["trials"][:budget]
    unasked = 0 if summary["exhausted"] else budget - len(trials)
    return unasked + sum(trial["state"] == "running" for trial in trials)


def winner(summary: Mapping[str, Any], budget: int) -> dict[str, Any] | None:
    """The best of the first `budget` trials, once they have all ended."""
    complete = [trial for trial in summary["trials"][:budget] if trial["state"] == "complete"]
    if trials_left(summary, budget) or not complete:
        return None
    return max(complete, key=lambda trial: trial["value"])
