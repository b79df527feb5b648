"""A search's durable state: Optuna's journal, and a plain summary of it for everything else."""

import os
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from study.search.proposals import distributions, propose
from study.search.pruning import pruner, should_prune
from study.search.search import Search
from trainables.evaluation import SELECTION_METRICS
from trainables.storage.files import write_json

_STATES = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


class _NoLock:
    """The driver holds the results folder's lock. Optuna's own would outlive a killed driver."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    def __init__(self, search: Search, results: Path) -> None:
        self.search, self._results = search, results
        file = search.journal_file(results)
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():  # a kill may have left half a line, which the next one would join
            os.truncate(file, file.read_bytes().rfind(b"\n") + 1)
        lock: Any = _NoLock()
        self._study = optuna.create_study(
            storage=JournalStorage(JournalFileBackend(str(file), lock)),
            study_name="search",
            direction="maximize",
            pruner=pruner(search.method, search.data.train.interactions),
            load_if_exists=True,
        )
        self._summarise()

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    def ask(self) -> FrozenTrial | None:
        """One journal entry holds the whole trial, so a kill never leaves half of one."""
        values = propose(self.search, self.trials)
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

    def prune(self, number: int, scores: list[float]) -> bool:
        """Record the scores, and end the trial if the pruner gives it up."""
        frozen = self.trials[number]
        if frozen.state != TrialState.RUNNING:
            return True
        trial = optuna.Trial(self._study, frozen._trial_id)
        if pruned := should_prune(trial, scores, len(frozen.intermediate_values)):
            self._study.tell(number, state=TrialState.PRUNED)
            self._summarise()
        return pruned

    def complete(self, number: int, scores: list[float]) -> None:
        """A select stage that had finished before meets the pruner like any other."""
        if not self.prune(number, scores):
            self._study.tell(number, max(scores))
            self._summarise()

    def fail(self, number: int, message: str) -> None:
        optuna.Trial(self._study, self.trials[number]._trial_id).set_user_attr("error", message)
        self._study.tell(number, state=TrialState.FAIL)
        self._summarise()

    def _summarise(self) -> None:
        search = self.search
        summary = {
            "key": search.key,
            **search.display,
            "seed": search.seed,
            "metric": SELECTION_METRICS[search.data.task],
            "ranges": search.ranges_record(),
            "exhausted": self._study.user_attrs.get("exhausted", False),
            "trials": [_trial_record(trial) for trial in self.trials],
        }
        write_json(search.summary_file(self._results), summary)


def _trial_record(trial: FrozenTrial) -> dict[str, Any]:
    return {
        "number": trial.number,
        "state": _STATES[trial.state],
        "value": trial.value,
        "values": trial.user_attrs["values"],
        "best_so_far": [score for _, score in sorted(trial.intermediate_values.items())],
        "error": trial.user_attrs.get("error"),
        "started": trial.datetime_start and trial.datetime_start.timestamp(),
        "ended": trial.datetime_complete and trial.datetime_complete.timestamp(),
    }
