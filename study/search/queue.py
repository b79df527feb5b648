"""The trials of several searches, handed out in turns."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from study.search.journal import Journal
from study.search.proposals import may_propose
from study.search.search import Search, trials_left
from trainables.cell.select import Selection
from trainables.data import SelectionData
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress


class SearchQueue:
    """Gives each search its turn, until each has `budget` trials."""

    title = "trials"

    def __init__(
        self,
        searches: Sequence[Search],
        budget: int,
        results: Path,
        on_change: Callable[[Path], None],
    ) -> None:
        self._turns = deque(Trials(search, budget, results, on_change) for search in searches)
        self._owners: dict[Job, Trials] = {}
        self.total = sum(trials_left(search.summary(results), budget) for search in searches)

    def take(self) -> Job | None:
        """Return a trial of the next search that has one ready."""
        for _ in range(len(self._turns)):
            trials = self._turns[0]
            self._turns.rotate(-1)
            if job := trials.take():
                self._owners[job] = trials
                return job
        return None

    def load_data(self, job: Job) -> SelectionData:
        """Return the training and validation data of the trial's search."""
        return self._owners[job].journal.search.data

    def record(self, job: Job, progress: Progress) -> None:
        """Write the trial's scores into the journal, where the pruner sees them."""
        self._owners[job].record(job, progress)

    def should_stop(self, job: Job) -> bool:
        """Tell whether the trial has been pruned."""
        return self._owners[job].is_pruned(job)

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Write the trial's outcome into the journal, and return it in a few words."""
        return self._owners.pop(job).finish(job, failure)


class Trials:
    """One search's trials in this command: those that an earlier one left, and then new ones."""

    def __init__(
        self, search: Search, budget: int, results: Path, on_change: Callable[[Path], None]
    ) -> None:
        self.journal = Journal(search, results)
        self.running: dict[Job, int] = {}
        self._search, self._budget = search, budget
        self._results, self._on_change = results, on_change
        trials = self.journal.trials[:budget]
        self._left = deque(trial for trial in trials if trial.state == TrialState.RUNNING)
        self._has_none_now = False
        self._scored: list[int] = []
        self._postponed: list[int] = []

    def upcoming(self) -> Selection | None:
        """Return the select stage of the trial that `take` would start now."""
        values = None
        if self._left:
            values = self._left[0].user_attrs["values"]
        elif self._may_ask():
            values = self.journal.proposal
        return None if values is None else self._search.selection(values)

    def draw_again(self, most: int) -> bool:
        """Pass over the upcoming trial, unless `most` have been since the last change."""
        if self._left or len(self.journal.declined) >= most:
            return False
        self.journal.decline()
        return True

    def take(self) -> Job | None:
        """Start the next trial, if one is ready."""
        if self._has_none_now:  # Tune asks many times a second
            return None
        trial = self._left.popleft() if self._left else self._ask()
        if trial is None:
            self._has_none_now = True
            return None
        search = self._search
        title = "{dataset} {label} split {split_seed}".format_map(search.display)
        selection = search.selection(trial.user_attrs["values"])
        needs = selection.method.needs(search.data.train)
        job = Job(selection, self._results, f"{title} trial {trial.number}", needs)
        self.running[job] = trial.number
        return job

    def record(self, job: Job, progress: Progress) -> None:
        """Write the trial's scores into the journal, where the pruner sees them."""
        self.journal.prune(self.running[job], progress.scores)

    def is_pruned(self, job: Job) -> bool:
        """Tell whether the pruner has given the trial up."""
        return self.journal.trials[self.running[job]].state == TrialState.PRUNED

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Write the trial's outcome into the journal, and return it in a few words."""
        number, self._has_none_now = self.running.pop(job), False
        if failure and failure.transient:
            self.journal.postpone(number, failure.message)
            self._postponed.append(number)
        elif failure:
            self.journal.fail(number, failure.message)
        elif job.folder.finished:
            self.journal.complete(number, *_curve_and_score(job))
        trial = self.journal.trials[number]
        if trial.value is not None:
            self._scored.append(number)
        if trial.state != TrialState.RUNNING:
            job.folder.checkpoint.unlink(missing_ok=True)
            self._delete_losers_weights(since=number)
        self._on_change(self._search.summary_file(self._results))
        if trial.state == TrialState.RUNNING:
            return "left for the next run"
        return f"{trial.state.name.lower()} at {trial.value or 0:.4f}"

    def _may_ask(self) -> bool:
        journal = self.journal
        return (
            may_propose(journal.trials, len(self.running), self._budget) and not journal.exhausted
        )

    def _ask(self) -> FrozenTrial | None:
        trial = self.journal.ask() if self._may_ask() else None
        if trial is None and not self.running:
            self._close()
        return trial

    def _close(self) -> None:
        """Decide, once nothing more runs, which failures were the trials' own."""
        if self._scored:
            # Several failures after the last success look like a machine that broke down.
            after_it = [number for number in self._postponed if number > max(self._scored)]
            for number in self._postponed:
                if number not in after_it or len(after_it) == 1:
                    self.journal.suspect(number)
        if self.journal.give_up_hopeless(self._budget):
            self._on_change(self._search.summary_file(self._results))

    def _delete_losers_weights(self, since: int) -> None:
        """Keep weights only for the trials that would win under some budget."""
        best = -math.inf
        for trial in self.journal.trials:
            is_complete = trial.state == TrialState.COMPLETE
            if is_complete and trial.value is not None and trial.value > best:
                best = trial.value
            elif trial.number >= since and trial.state != TrialState.RUNNING:
                selection = self._search.selection(trial.user_attrs["values"])
                selection.folder(self._results).weights.unlink(missing_ok=True)


def _curve_and_score(job: Job) -> tuple[list[float], float]:
    """Return a finished trial's scores by epoch, which may be of a sample, and its whole score."""
    result, metric = job.folder.selection_result(), job.work.select_on
    score = result.metrics[metric]
    curve = [epoch.metrics[metric] for epoch in result.history if epoch.metrics]
    return curve or [score], score
