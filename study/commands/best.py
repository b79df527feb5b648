"""The `best` command: race the methods, test the winner, and say what was found."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from study.best.account import account_of_test, counted
from study.best.blends import Blends
from study.best.closing import BestQueue, conclude, final_plan
from study.best.entrants import STUDY, Entrant, entrants_of, request_for
from study.best.lane import Lane
from study.best.race import Race
from study.best.record import RUNS, Outcome, Run
from study.commands.study import plan_all, run_and_report
from study.datasets.ages import split_with_ages
from study.datasets.dataset import Dataset
from study.display.console import messages
from study.execution.estimates import check_fits
from study.execution.executor import executor_for
from study.execution.queue import CellQueue
from study.execution.resources import Resources
from study.planning.options import Options
from study.planning.plan import Plan
from study.planning.plan_record import plan_record
from study.results.folder import Results
from study.results.plans import save_plan
from trainables.errors import InputError
from trainables.method import Method
from trainables.storage.files import content_key

_MOST_MINUTES = 365 * 24 * 60


@dataclass(frozen=True)
class Budget:
    """The time that `best` may take, and whether it may use the order of the pairs."""

    minutes: float
    started: float
    """The `time.monotonic()` at which the command began."""
    time_blind: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= _MOST_MINUTES:
            raise InputError(f"--minutes must be above 0 and at most a year, not {self.minutes:g}")


class Found(NamedTuple):
    """Where `best` stored its rows, and how many of their cells failed."""

    study: str
    dataset: str
    failed: int


def find_best(
    dataset: Dataset,
    options: Options,
    budget: Budget,
    results: Results,
    resources: Resources,
    tracking_uri: str | None = None,
) -> Found:
    """Run `best`, report its table, and print its account."""
    (field,) = plan_all([request_for(dataset, options, budget.time_blind)], results, [dataset])
    command = _Command(field, options, budget, results, resources)
    failed = run_and_report(command.work, [command.study], results, resources, tracking_uri)
    messages.print("\n" + "\n".join(command.account))
    return Found(command.study, field.dataset.name, failed)


class _Command:
    """One command's share of a run."""

    def __init__(
        self, field: Plan, options: Options, budget: Budget, results: Results, resources: Resources
    ) -> None:
        self._field, self._options, self._budget = field, options, budget
        self._results, self._resources = results, resources
        self._blind = field.rows[0].repeats[0].load_split()
        uses_order = field.dataset.order is not None and not budget.time_blind
        self._timed = split_with_ages(self._blind, field.dataset) if uses_order else None
        self._entrants = entrants_of(field, self._timed)
        self.study = (options.name or STUDY) + options.protocol.suffix
        self.account: list[str] = []

    def work(self, notice: Callable[[Path], None]) -> int:
        """Spend what is left of the budget, and return the number of cells that did not finish."""
        root = self._results.root
        key = content_key([entrant.search.key for entrant in self._entrants])
        run = Run(root / RUNS / f"{key}.json", self._budget.minutes, self._budget.started)

        def cells_of(outcome: Outcome) -> CellQueue:
            repeats = self._save(run, outcome).wanted()
            todo = [each for each in repeats if not each.untuned.folder(root).finished]
            distinct = {each.untuned.key: each for each in reversed(todo)}  # under its first label
            return CellQueue([(e.untuned, e.load_split) for e in distinct.values()], root, notice)

        with executor_for(self._resources, root) as executor:
            outcome = run.record.outcome
            if outcome and outcome.minutes >= run.minutes:
                executor.run(cells_of(outcome))
            else:
                run.save()
                race = self._race(run, notice)
                executor.run(BestQueue(run, race, lambda: cells_of(conclude(run, race))))
                run.save()
        assert run.record.outcome
        plan = self._save(run, run.record.outcome)
        return sum(not each.untuned.folder(root).finished for each in plan.wanted())

    def _race(self, run: Run, notice: Callable[[Path], None]) -> Race:
        root = self._results.root
        lanes = [Lane(entrant, run.record.id, root, notice) for entrant in self._entrants]
        for lane in lanes:
            lane.obstacle = self._obstacle(lane.entrant)
        data = (self._timed or self._blind).selection
        return Race(run, lanes, Blends(run, lanes[0].search.first, data, root, self._fits_memory))

    def _obstacle(self, entrant: Entrant) -> str | None:
        method = entrant.search.method
        if reason := method.why_not_portable():
            return f"cannot be exported, as {reason}"
        return None if self._fits_memory(method) else "needs more memory"

    def _fits_memory(self, method: Method) -> bool:
        needs = method.needs(self._blind.selection.train)
        try:
            check_fits(method.name, needs, method.uses_gpu, self._resources)
        except InputError:
            return False
        return True

    def _save(self, run: Run, outcome: Outcome) -> Plan:
        """Store the plan of the final rows, with as much of the account as can be given."""
        root = self._results.root
        plan = final_plan(self._field, self._entrants, outcome, self._blind, self._timed)
        self.account = [outcome.account[0], *self._about_the_test(run, plan), *outcome.account[1:]]
        record = plan_record(plan, root)
        best, *baselines = record.rows
        rows = [best.replace(notes=[" ".join(self.account)])]
        rows += [row.replace(notes=["The best of its trials on validation."]) for row in baselines]
        location = plan.dataset.location or plan.dataset.name
        record = record.replace(
            study=self.study,
            rows=rows,
            minutes=outcome.minutes,
            command=self._words(location, outcome),
            command_for_others=self._words("DATASET", outcome),
        )
        save_plan(self._results, record)
        return plan

    def _about_the_test(self, run: Run, plan: Plan) -> list[str]:
        cells = [each.untuned for each in plan.wanted()][:2]
        folders = [cell.folder(self._results.root) for cell in cells]
        if not all(folder.finished and "test" in folder.ranks() for folder in folders):
            return []
        lines = [account_of_test(folders[0], folders[-1], cells[-1].label, cells[0].select_on)]
        if count := run.record.earlier_winners:
            lines.append(f"Smaller budgets had {counted(count, 'other winner')}.")
        return lines

    def _words(self, dataset: str, outcome: Outcome) -> str:
        flags = self._options.flags(dataset).replace(" --seeds 1", "", 1)
        own = ["--minutes", f"{outcome.minutes:g}", *["--time-blind"] * self._budget.time_blind]
        return f"python -m study.run {STUDY} {flags} {shlex.join(own)}"
