"""One entrant's trials in a run of `best`."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from study.best.entrants import Entrant
from study.best.finished import Finished
from study.search.queue import Trials
from trainables.cell.select import Selection
from trainables.worker.failure import Failure
from trainables.worker.job import Job

_TRIALS_A_SETTING, _MOST_TRIALS = 15, 100


class Lane:
    """Hands out one entrant's trials, and knows their scores and their times."""

    def __init__(
        self, entrant: Entrant, run_id: str, results: Path, on_change: Callable[[Path], None]
    ) -> None:
        self.entrant = entrant
        self.search = replace(entrant.search, owner=run_id, starts_nearby=True)
        self.obstacle: str | None = None
        """Why it gets no more trials in this command, as the end of a sentence."""
        self.finished: list[Finished] = []
        self._results, self._on_change = results, on_change
        self._estimates: dict[str, float] = {}
        self._trials: Trials | None = None
        self._upcoming: tuple[Selection | None] | None = None
        if self.search.summary_file(results).exists():
            for trial in self.trials.journal.trials:
                self._add(trial)

    @property
    def trials(self) -> Trials:
        """The search's trials. Asking for them starts its journal."""
        if self._trials is None:
            most = min(_MOST_TRIALS, _TRIALS_A_SETTING * len(self.search.ranges)) or 1
            self._trials = Trials(self.search, most, self._results, self._on_change)
        return self._trials

    @property
    def count(self) -> int:
        """How many trials have begun."""
        return len(self._trials.journal.trials) if self._trials else 0

    @property
    def is_busy(self) -> bool:
        """Whether one of its trials is running."""
        return bool(self._trials and self._trials.running)

    @property
    def best(self) -> Finished | None:
        """Its best trial so far."""
        return max(self.finished, key=lambda each: each.score, default=None)

    @property
    def usual_seconds(self) -> float:
        """The median time of its finished trials."""
        return statistics.median(each.result.wall_seconds for each in self.finished)

    def upcoming(self) -> Selection | None:
        """Return the trial that `take` would hand out."""
        if self.obstacle:
            return None
        if self._upcoming is None:
            self._upcoming = (self._trials.upcoming() if self._trials else self.search.first,)
        return self._upcoming[0]

    def estimate(self, stage: Selection) -> float:
        """Return the seconds that the method's parts expect for this trial, on their own scale."""
        if stage.key not in self._estimates:
            self._estimates[stage.key] = stage.method.needs(self.search.data.train).seconds
        return self._estimates[stage.key]

    def has_stored(self, stage: Selection) -> bool:
        """Tell whether another study has finished this trial already."""
        return stage.folder(self._results).finished

    def pace(self) -> float | None:
        """Return how many times longer its trials took than was expected."""
        if not self.finished:
            return None
        ratios = (each.result.wall_seconds / self.estimate(each.stage) for each in self.finished)
        return statistics.median_low(ratios)  # the first trial may also have compiled a kernel

    def take(self) -> Job | None:
        """Start the upcoming trial."""
        self._upcoming = None
        return self.trials.take()

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Record a trial's end, and return its outcome in a few words."""
        number, self._upcoming = self.trials.running[job], None
        outcome = self.trials.finish(job, failure)
        self._add(self.trials.journal.trials[number])
        if failure and failure.over_time:
            self.obstacle = "needs more time"
        elif failure and (failure.transient or not self.finished):
            self.obstacle = f"failed with {failure.message}"
        return outcome

    def _add(self, trial: FrozenTrial) -> None:
        stage = self.search.selection(trial.user_attrs["values"])
        if trial.state == TrialState.COMPLETE and stage.folder(self._results).finished:
            self.finished.append(Finished(stage, self._results, self.entrant))
