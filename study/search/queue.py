"""The trials of several searches, handed out in turns."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from study.search.journal import Journal
from study.search.search import Search, trials_left
from trainables.evaluation import selection_score
from trainables.worker.job import Failure, Job


class SearchQueue:
    title = "trials"

    def __init__(
        self,
        searches: Sequence[Search],
        budget: int,
        results: Path,
        on_change: Callable[[Path], None],
    ) -> None:
        self._budget, self._results, self._on_change = budget, results, on_change
        journals = [Journal(search, results) for search in searches]
        self._turns = deque(self._jobs(journal) for journal in journals)
        self._running: dict[Job, tuple[Journal, int]] = {}
        self.total = sum(trials_left(search.summary(results), budget) for search in searches)
        self.data: Mapping[str, Any] = {each.data.fingerprint: each.data for each in searches}

    def _jobs(self, journal: Journal) -> Iterator[Job]:
        """Trials that an earlier command left unfinished, then new ones."""
        for trial in journal.trials[: self._budget]:
            if trial.state == TrialState.RUNNING:
                yield self._job(journal, trial)
        while len(journal.trials) < self._budget and (new := journal.ask()):
            yield self._job(journal, new)

    def _job(self, journal: Journal, trial: FrozenTrial) -> Job:
        search = journal.search
        title = "{dataset} {label} split {split_seed}".format_map(search.display)
        selection = search.selection(trial.user_attrs["values"])
        job = Job(selection, self._results, f"{title} trial {trial.number}")
        self._running[job] = journal, trial.number
        return job

    def take(self) -> Job | None:
        while self._turns:
            jobs = self._turns.popleft()
            if job := next(jobs, None):
                self._turns.append(jobs)
                return job
        return None

    def should_stop(self, job: Job, report: Mapping[str, Any]) -> bool:
        journal, number = self._running[job]
        return journal.prune(number, report["scores"])

    def finish(self, job: Job, failure: Failure | None) -> str:
        journal, number = self._running.pop(job)
        if failure and failure.passing:
            return "left for the next run"
        if failure:
            journal.fail(number, failure.message)
        elif job.folder.finished:
            result = job.folder.result()  # a model that takes no steps has no history
            epochs = result["history"] or [result]
            journal.complete(number, [selection_score(epoch["metrics"]) for epoch in epochs])
        job.folder.checkpoint.unlink(missing_ok=True)
        self._on_change(journal.search.summary_file(self._results))
        trial = journal.trials[number]
        return f"{trial.state.name.lower()} at {trial.value or 0:.4f}"
