"""A search's durable state: Optuna's journal, and a plain summary of it for everything else."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from study.results.records import SearchRecord, TrialRecord
from study.search.proposals import distributions, propose
from study.search.pruning import Pruner, should_prune
from study.search.search import Search
from trainables.worker.failure import blames_the_machine

_STATES: dict[TrialState, Literal["running", "complete", "pruned", "failed"]] = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}
_ATTEMPTS, _ATTEMPTS_OF_A_SUSPECT = 5, 2


class _NoLock:
    """The driver holds the results folder's lock. Optuna's own would outlive a killed driver."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    """The trials of one search. Each change is on disk when its method returns."""

    def __init__(self, search: Search, results: Path) -> None:
        self.search, self._results = search, results
        file = search.journal_file(results)
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():  # a kill may have left half a line, which the next one would join
            os.truncate(file, file.read_bytes().rfind(b"\n") + 1)
        self._study = self._open(file)
        if any(map(_was_failed_by_the_machine, self.trials)):
            self._reopen_trials(file)
        self._summarise()

    @property
    def trials(self) -> list[FrozenTrial]:
        """Every trial so far, by number."""
        return self._study.get_trials(deepcopy=False)

    @property
    def exhausted(self) -> bool:
        """Whether every point of the space has been tried."""
        return self._study.user_attrs.get("exhausted", False)

    @cached_property
    def proposal(self) -> dict[str, Any] | None:
        """The values that the next trial would have, or None if every point has been tried."""
        return propose(self.search, self.trials, self.declined)

    def decline(self) -> None:
        """Ask for other values than those of `proposal`."""
        self.declined.append(vars(self).pop("proposal"))

    def ask(self) -> FrozenTrial | None:
        """Add the next trial in one journal entry, so that a kill never leaves half of it."""
        values = self.proposal
        if values is None:
            self._study.set_user_attr("exhausted", True)
        else:
            spans, ranges = distributions(self.search), self.search.ranges
            params = {key: value for key, value in values.items() if ranges[key].holds(value)}
            trial = optuna.trial.create_trial(
                state=TrialState.RUNNING,
                params=params,
                distributions={key: spans[key] for key in params},
                user_attrs={"values": values},
            )
            self._study.add_trial(trial)
        self._summarise()
        return None if values is None else self.trials[-1]

    def prune(self, number: int, scores: Sequence[float]) -> bool:
        """Record the scores, and end the trial if the pruner gives it up."""
        frozen = self.trials[number]
        if frozen.state != TrialState.RUNNING:
            return True
        reported = len(frozen.intermediate_values)
        if pruned := should_prune(self._live(number), list(scores), reported):
            self._study.tell(number, state=TrialState.PRUNED)
            self._summarise()
        return pruned

    def complete(self, number: int, scores: Sequence[float], value: float) -> None:
        """End a trial with its value. One that was trained earlier meets the pruner too."""
        if not self.prune(number, scores):
            self._study.tell(number, value)
            self._summarise()

    def fail(self, number: int, message: str) -> None:
        """End a trial for good, without a score."""
        self._live(number).set_user_attr("error", message)
        self._study.tell(number, state=TrialState.FAIL)
        self._summarise()

    def postpone(self, number: int, message: str) -> None:
        """Count an attempt that the machine failed, and leave the trial for the next command."""
        trial = self._live(number)
        trial.set_user_attr("attempts", trial.user_attrs.get("attempts", 0) + 1)
        trial.set_user_attr("error", message)
        self._summarise()

    def suspect(self, number: int) -> None:
        """Note that the machine ran other trials well in a command in which it failed this one."""
        self._live(number).set_user_attr("suspected", True)

    def give_up_hopeless(self, budget: int) -> bool:
        """Fail the trials that have used up their attempts, and tell whether there were any.

        Until one trial has completed, none is given up: the search would gain no winner by it.
        """
        trials = self.trials[:budget]
        if not any(trial.state == TrialState.COMPLETE for trial in trials):
            return False
        hopeless = list(filter(_is_out_of_attempts, trials))
        for trial in hopeless:
            self.fail(trial.number, trial.user_attrs["error"])
        return bool(hopeless)

    def _open(self, file: Path) -> optuna.Study:
        lock: Any = _NoLock()
        return optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(file), lock)),
            study_name="search",
            direction="maximize",
            pruner=Pruner(self.search.method, self.search.data.train),
            load_if_exists=True,
        )

    def _live(self, number: int) -> optuna.Trial:
        """Return a stored trial in a form that can be changed. Optuna has no public way."""
        return optuna.Trial(self._study, self.trials[number]._trial_id)

    def _reopen_trials(self, file: Path) -> None:
        """Write the journal anew with the machine's failures undone, as Optuna cannot undo one."""
        new = file.with_suffix(".new")
        new.unlink(missing_ok=True)
        study = self._open(new)
        study.set_user_attr("exhausted", self.exhausted)
        for trial in self._study.get_trials(deepcopy=True):
            if _was_failed_by_the_machine(trial):
                trial.state, trial.datetime_complete = TrialState.RUNNING, None
                trial.user_attrs["attempts"] = 1
            study.add_trial(trial)
        new.replace(file)
        self._study = self._open(file)

    def _summarise(self) -> None:
        vars(self).pop("proposal", None)  # it follows from the trials, which have changed
        self.declined: list[dict[str, Any]] = []
        search = self.search
        SearchRecord(
            key=search.key,
            **search.display,
            seed=search.seed,
            metric=search.first.select_on,
            ranges=search.ranges_record(),
            exhausted=self.exhausted,
            trials=[_trial_record(trial) for trial in self.trials],
        ).write(search.summary_file(self._results))


def _is_out_of_attempts(trial: FrozenTrial) -> bool:
    allowed = _ATTEMPTS_OF_A_SUSPECT if trial.user_attrs.get("suspected") else _ATTEMPTS
    return trial.state == TrialState.RUNNING and trial.user_attrs.get("attempts", 0) >= allowed


def _was_failed_by_the_machine(trial: FrozenTrial) -> bool:
    """Tell whether the first release, which counted no attempts, failed it for a machine fault."""
    is_uncounted = trial.state == TrialState.FAIL and "attempts" not in trial.user_attrs
    return is_uncounted and blames_the_machine(trial.user_attrs.get("error", ""))


def _trial_record(trial: FrozenTrial) -> TrialRecord:
    return TrialRecord(
        number=trial.number,
        state=_STATES[trial.state],
        value=trial.value,
        values=trial.user_attrs["values"],
        best_so_far=[score for _, score in sorted(trial.intermediate_values.items())],
        error=trial.user_attrs.get("error") if trial.value is None else None,
        started=trial.datetime_start.timestamp() if trial.datetime_start else None,
        ended=trial.datetime_complete.timestamp() if trial.datetime_complete else None,
    )
