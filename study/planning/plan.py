"""From a study and a dataset to the cells, and the searches, behind each row."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from search_spaces.schema.settings import DataCase, SettingsRule, stored_rules
from study.datasets.ages import require_order, split_with_ages
from study.datasets.dataset import Dataset, ValidationCut
from study.datasets.splits import (
    default_split_seed,
    paper_validation,
    split_for_ranking,
    split_labelled,
)
from study.planning.data_settings import DataSettings, data_settings
from study.planning.repeats import PlannedRow, Repeat, with_members
from study.planning.requests import Request
from study.planning.rows import Row
from study.planning.settings import NEGATIVE_ROWS, Configured, configure, ranges_for
from study.planning.tuned import TunedRows
from study.results.records import PlanRecord
from study.search.search import Search
from trainables.cell import Cell
from trainables.data import Split, Task
from trainables.errors import InputError
from trainables.metrics import match_metric
from trainables.robustness import disturb

_SPLITS_KEPT = 4


@dataclass(frozen=True)
class Plan:
    """One study on one dataset."""

    request: Request
    dataset: Dataset
    task: Task
    validation: ValidationCut
    rows: Sequence[PlannedRow]

    def wanted(self) -> list[Repeat]:
        """Return the repeats that this command trains: `--only` limits that, and not the plan."""
        rows = [each for each in self.rows if each.row.is_wanted(self.request.options)]
        return [repeat for row in rows for repeat in row.repeats]

    def with_stored_work(self, results: Path) -> Self:
        """Return the plan with the winners of the searches that have ended."""
        trials = self.request.options.trials
        rows = [
            replace(row, repeats=[each.with_stored_work(results, trials) for each in row.repeats])
            for row in self.rows
        ]
        return replace(self, rows=rows)


class Planner:
    """Plans studies on one dataset.

    `name` is what the results folder calls it, and `stored` are that folder's plans.
    """

    def __init__(
        self, dataset: Dataset, name: str | None = None, stored: Sequence[PlanRecord] = ()
    ) -> None:
        self._stored = stored
        self.dataset = replace(dataset, name=name or dataset.name)
        self.given_name = dataset.name
        self._split = functools.lru_cache(_SPLITS_KEPT)(self._make_split)
        self._varied = functools.lru_cache(_SPLITS_KEPT)(self._make_varied)

    def plan(self, request: Request) -> Plan:
        """Return the cells and searches of each of the request's rows."""
        study, options, task = request.study, request.options, self._task(request)
        for metric in study.metrics_named():
            match_metric(metric, task)
        names = frozenset([self.given_name, self.dataset.name])
        case = DataCase(names, task, len(self.dataset.positives))
        # Later wins: the class's default, the stored settings, the study's, a winner's, `--set`.
        rules = [*stored_rules(self.given_name, request.recipe), *study.settings]
        by_hand = SettingsRule(values=dict(options.settings))
        fitting = [rule for rule in (*rules, by_hand) if rule.fits_data(case)]
        values = {key: value for rule in fitting for key, value in rule.values.items()}
        chosen = data_settings(values)
        validation = self._validation(request, task, chosen.validation)
        tuned = self._tuned_rows(request, task)
        if tuned and not study.select_on:
            request = replace(
                request, study=study.model_copy(update={"select_on": tuned.select_on})
            )

        data = [data_settings(values | dict(row.swept)) for row in request.rows]
        repeats: list[list[Repeat]] = [[] for _ in request.rows]
        for seed in range(options.seeds):
            pinned = chosen.split_seed
            split_seed = default_split_seed(self.dataset, seed) if pinned is None else pinned
            for row, own_data, earlier in zip(request.rows, data, repeats, strict=True):
                if earlier and earlier[-1].split_seed == split_seed:
                    earlier.append(_with_seed(earlier[-1], seed))
                    continue
                test_split = split_seed if self.dataset.test is None else None
                taken_over = tuned.rules_for(row, split_seed) if tuned else []
                # Settings that follow the data's size follow what the row really trains on.
                own_case = replace(case, pairs=math.ceil(case.pairs * own_data.fraction))
                own_rules = [*rules, *taken_over, by_hand]
                lends = not request.is_tuned
                configured = configure(row, own_rules, own_case, test_split, lends=lends)
                configured.notes.extend(tuned.note_for(row) if tuned else [])
                load = functools.partial(self._varied, task, split_seed, validation, own_data)
                earlier.append(self._repeat(request, row, configured, seed, split_seed, load))
        rows = list(map(PlannedRow, request.rows, repeats, data))
        rows = [with_members(row, rows) for row in rows]
        _check_negative_rows(rows)
        return Plan(request, self.dataset, task, validation, rows)

    def _tuned_rows(self, request: Request, task: Task) -> TunedRows | None:
        if not request.study.tuned_from:
            return None
        tuned = TunedRows.find(request.study.tuned_from, self._stored, self.dataset, task)
        tuned.check(request.rows)
        return tuned

    def _make_varied(
        self, task: Task, seed: int, validation: ValidationCut, data: DataSettings, ordered: bool
    ) -> Split:
        """Return the split with the pairs' ages, or with pairs taken out or added, if asked."""
        split = self._split(task, seed, validation)
        if ordered and data.disturbance():
            raise InputError("data.fraction and data.noise are not for a method that uses order")
        if ordered:
            return split_with_ages(split, self.dataset)
        if not data.disturbance():
            return split
        known, negatives = self.dataset.everything, self.dataset.negatives
        known = known.union(negatives) if negatives else known
        return disturb(split, known, data.fraction, data.noise, seed)

    def _make_split(self, task: Task, seed: int, validation: ValidationCut) -> Split:
        if task == "labelled":
            return split_labelled(self.dataset, seed)
        return split_for_ranking(self.dataset, seed, validation)

    def _task(self, request: Request) -> Task:
        with_knowledge = [row.label for row in request.rows if row.definition.needs_graph]
        if with_knowledge:
            self.dataset.require_graph(with_knowledge[0])
        default: Task = "labelled" if with_knowledge and self.dataset.negatives else "ranking"
        return request.options.task or request.study.task or default

    def _validation(
        self, request: Request, task: Task, asked: ValidationCut | None
    ) -> ValidationCut:
        """Cut validation as the test was, except where a paper's recipe chooses only epochs."""
        if task == "labelled":
            if asked == "latest":
                raise InputError("the labelled task splits at random; give --task ranking")
            return "random"
        if request.recipe == "paper" and not request.is_tuned:
            return asked or paper_validation(self.dataset)
        return asked or self.dataset.default_validation

    def _repeat(
        self,
        request: Request,
        row: Row,
        configured: Configured,
        seed: int,
        split_seed: int,
        load: Callable[[bool], Split],
    ) -> Repeat:
        """Plan a row's first repeat on a split. `load` is told whether the row uses order."""
        method, options = configured.method, request.options
        ranges = ranges_for(row, method, request.space, options)
        ordered = method.uses_order or any(key.startswith("time.") for key in ranges)
        if ordered:
            require_order(self.dataset, row.label)
        load_split = functools.partial(load, ordered)
        method.check_batches(load_split().selection.train)
        display = {"label": row.title, **self.dataset.tags}
        cell = Cell.of(
            method, load_split(), seed, options.protocol, request.study.select_on, **display
        )
        if cell.task == "labelled":  # every row has one negative a positive, as cross-entropy has
            ranges.pop("loss.negatives", None)
        # One split's validation rows are another's test rows, so each split has its own search.
        about = display | {"split_seed": split_seed}
        search = Search(cell.selection, ranges, lambda: load_split().selection, about)
        repeat = Repeat(seed, split_seed, load_split, configured, cell, ordered)
        return _with_seed(replace(repeat, search=search if ranges else None), seed)


def _with_seed(repeat: Repeat, seed: int) -> Repeat:
    """The repeats of a model without randomness share one cell on each split."""
    seeded = repeat.untuned.method.parts["encoder"].cls.seeded
    return replace(repeat, seed=seed, untuned=replace(repeat.untuned, seed=seed if seeded else 0))


def _check_negative_rows(rows: Sequence[PlannedRow]) -> None:
    """Refuse rows that draw their negatives differently: that moves AUC more than any model."""
    settings = [row.repeats[0].untuned.method.settings() for row in rows]
    kinds = {each[NEGATIVE_ROWS] for each in settings if NEGATIVE_ROWS in each}
    if len(kinds) > 1:
        raise InputError(f"{NEGATIVE_ROWS} must be the same for all rows, so that they compare")
