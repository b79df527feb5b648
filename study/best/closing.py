"""Ends a run of `best`: the choice is stored, and only then are its rows scored on test data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from study.best.account import account_of_choice
from study.best.entrants import Entrant
from study.best.finished import Finished
from study.best.race import Race
from study.best.record import Outcome, Pick, Run
from study.execution.queue import Queue
from study.planning.plan import Plan
from study.planning.repeats import PlannedRow, Repeat
from study.planning.rows import Row
from study.planning.settings import Configured
from study.results.records import BEST_ROW
from trainables.cell import Cell
from trainables.data import Split
from trainables.errors import Fault
from trainables.method import Method
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress


def conclude(run: Run, race: Race) -> Outcome:
    """Choose the winner and the baselines' settings, and store them."""
    if race.favourite is None:
        raise Fault("no method finished a trial, so there is no model to choose")
    picks = [_pick(race.favourite, BEST_ROW), *map(_pick, race.baselines())]
    account = account_of_choice(race, race.favourite)
    before = run.record.outcome
    has_changed = before is not None and before.picks[0] != picks[0]
    outcome = Outcome(minutes=run.minutes, picks=picks, account=account)
    run.save(outcome=outcome, earlier_winners=run.record.earlier_winners + has_changed)
    return outcome


def _pick(found: Finished, label: str | None = None) -> Pick:
    entrant = found.entrant and found.entrant.label
    settings = dict(found.stage.method.overrides)
    return Pick(label=label or str(entrant), entrant=entrant, settings=settings)


def final_plan(
    field: Plan, entrants: Sequence[Entrant], outcome: Outcome, blind: Split, timed: Split | None
) -> Plan:
    """Return the plan whose rows are the winner and the baselines."""
    methods = {entrant.label: entrant.search.method for entrant in entrants}
    request, like = field.request, field.rows[0]
    rows = []
    for pick in outcome.picks:
        plain = replace(methods[pick.entrant], overrides={}) if pick.entrant else Method("Blend")
        method = plain.with_settings(pick.settings)
        split = timed if timed and method.uses_order else blind
        protocol, metric = request.options.protocol, request.study.select_on
        cell = Cell.of(method, split, 0, protocol, metric, label=pick.label, **field.dataset.tags)
        configured, split_seed = Configured(method, [], []), like.repeats[0].split_seed
        repeat = Repeat(0, split_seed, _constant(split), configured, cell, method.uses_order)
        rows.append(PlannedRow(Row(pick.label, plain, {}), [repeat], like.data))
    against = outcome.picks[1].label if outcome.picks[1:] else None
    request = replace(
        request,
        study=request.study.model_copy(update={"against": against, "ours": [BEST_ROW]}),
        rows=[row.row for row in rows],
        options=replace(request.options, trials=0),
    )
    return replace(field, request=request, rows=rows)


def _constant(split: Split) -> Callable[[], Split]:
    return lambda: split


class BestQueue:
    """The race, and then the final cells, on the same workers."""

    title, total = "trials", 1

    def __init__(self, run: Run, race: Race, start_cells: Callable[[], Queue]) -> None:
        self.deadline = run.deadline
        self._run, self._race, self._start_cells = run, race, start_cells
        self._cells: Queue | None = None

    def take(self) -> Job | None:
        """Return a trial or a blend or, once the race is over, a cell."""
        self._run.tick()
        if self._cells is None:
            job = self._race.take()
            if job or not self._race.is_over:
                return job
            self._cells = self._start_cells()
        return self._cells.take()

    def load_data(self, job: Job) -> Any:
        """Return what the job trains on. Only a cell gets test data."""
        return self._owner(job).load_data(job)

    def record(self, job: Job, progress: Progress) -> None:
        """Hear of a job's latest epoch."""
        self._run.tick()
        self._owner(job).record(job, progress)

    def should_stop(self, job: Job) -> bool:
        """Tell whether a trial was pruned, or has come too late for the choice."""
        is_late = self._cells is not None and not isinstance(job.work, Cell)
        return is_late or self._owner(job).should_stop(job)

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Hear that a job has ended."""
        self._run.tick()
        return self._owner(job).finish(job, failure)

    def _owner(self, job: Job) -> Queue | Race:
        return self._cells if self._cells and isinstance(job.work, Cell) else self._race
