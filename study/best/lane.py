"""One entrant's trials in a run of `best`."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from study.best.entrants import Entrant
from study.best.finished import Finished
from study.search.queue import Trials
from trainables.cell.select import Selection
from trainables.worker.failure import Failure
from trainables.worker.job import Job

SECONDS_TO_START = 0.7
"""What handing out a trial adds to its own time."""
_LONG_SECONDS = 3
_MOST_DRAWS = 4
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

    def estimate(self, stage: Selection) -> float:
        """Return the seconds that the method's parts expect for this trial, on their own scale."""
        if stage.key not in self._estimates:
            self._estimates[stage.key] = stage.method.needs(self.search.data.train).seconds
        return self._estimates[stage.key]

    def pace(self) -> float | None:
        """Return how many times longer its trials took than was expected."""
        if not self.finished:
            return None
        ratios = (each.result.wall_seconds / self.estimate(each.stage) for each in self.finished)
        return statistics.median_low(ratios)  # the first trial may also have compiled a kernel

    def seconds_of(self, stage: Selection, pace: float) -> float:
        """Return a trial's time. `pace` corrects the estimate until this lane has its own."""
        folder = stage.folder(self._results)
        if folder.finished:
            return folder.selection_result().wall_seconds
        return (self.pace() or pace) * self.estimate(stage)

    def seconds_to_wait(self, stage: Selection, pace: float) -> float:
        """Return the time until a trial would end. Another study may have finished it already."""
        is_stored = stage.folder(self._results).finished
        return SECONDS_TO_START + (0 if is_stored else self.seconds_of(stage, pace))

    def take(self, within: float, longest: float, pace: float) -> Job | None:
        """Start a trial that ends `within` these seconds, and whose model is quick enough."""
        while not self.obstacle:
            stage = self._trials.upcoming() if self._trials else self.search.first
            if stage is None:
                break
            is_in_time = self.seconds_to_wait(stage, pace) <= within
            if is_in_time and self.seconds_of(stage, pace) <= longest:
                return self.trials.take()
            others_fit = self.finished and self.usual_seconds < min(within, longest)
            if not (others_fit and self.trials.draw_again(_MOST_DRAWS)):
                break
        return None

    def finish(self, job: Job, failure: Failure | None, seconds_left: float) -> str:
        """Record a trial's end, and return its outcome in a few words."""
        number, before = self.trials.running[job], len(self.finished)
        outcome = self.trials.finish(job, failure)
        self._add(self.trials.journal.trials[number])
        is_late = any(each.seconds_to_test > seconds_left for each in self.finished[before:])
        if is_late or (failure and failure.over_time):
            del self.finished[before:]
            self.obstacle = "needs more time"
        elif failure and (failure.transient or not self.finished):
            self.obstacle = f"failed with {failure.message}"
        return outcome

    def _add(self, trial: FrozenTrial) -> None:
        stage = self.search.selection(trial.user_attrs["values"])
        if trial.state == TrialState.COMPLETE and stage.folder(self._results).finished:
            self.finished.append(Finished(stage, self._results, self.entrant))


def pace_of(lanes: Sequence[Lane]) -> float:
    """Return how many times longer trials take on this machine than their estimates say."""
    # Short trials are mostly start-up, and say little of the machine's speed.
    long = [lane for lane in lanes if lane.estimate(lane.search.first) > _LONG_SECONDS]
    return statistics.median_low([pace for lane in long if (pace := lane.pace())] or [1])
