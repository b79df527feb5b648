"""Chooses the finished row to refit, by validation scores alone."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from search_spaces.schema.study import anchor_method, parse_method, split_method
from study.datasets.dataset import Dataset
from study.datasets.splits import paper_validation
from study.display.names import match_row
from study.results.dataset_identity import is_version_of
from study.results.folder import Results
from study.results.plans import every_plan
from study.results.records import BEST_ROW, PlanRecord, RowRecord
from trainables.errors import InputError
from trainables.method import Method
from trainables.metrics import SELECTION_METRICS, metric_title
from trainables.storage.folder import Folder
from trainables.storage.records import CellResult, EvaluationProtocol


@dataclass(frozen=True)
class Refit:
    """What to train on all of the data."""

    method: Method
    epochs: int
    account: list[str]
    """Lines that say which row was chosen, and which were not compared with it."""


@dataclass(frozen=True)
class _Candidate:
    """A row that has a finished cell."""

    plan: PlanRecord
    row: RowRecord
    study_folder: Path
    validation: str
    cells: dict[int, list[CellResult]]
    """By the seed of their validation pairs."""

    def results(self, splits: set[int]) -> list[CellResult]:
        return [result for split in sorted(splits) for result in self.cells[split]]

    def score(self, splits: set[int], metric: str) -> float | None:
        """Return the mean validation score, or None if a cell cannot give this metric."""
        root = self.study_folder.parent
        folders = [Folder.of_cell(root, result.key) for result in self.results(splits)]
        scores = [score for each in folders if (score := each.validation_score(metric)) is not None]
        return statistics.fmean(scores) if len(scores) == len(folders) else None

    @property
    def choice(self) -> str:
        """What the user chose, whatever data it ran on: the row, its `--set` and its tuning."""
        by_hand = {
            key: value for key, value in self.plan.set.items() if not key.startswith("data.")
        }
        return f"{self.row.title} {sorted(by_hand.items())} {self.plan.trials}"

    @property
    def is_complete(self) -> bool:
        return sum(map(len, self.cells.values())) == len(self.row.cells)

    def reference(self) -> str:
        """Return the method's name, with each plug-in where the plan left it or else nearby."""
        parts = split_method(anchor_method(self.row.method, self.study_folder))
        # A results folder may have been moved away from the user's files.
        return "+".join(Path(part).name if _is_missing(part) else part for part in parts)

    def method(self, splits: set[int]) -> Method:
        """Return the method. If each split has its own settings, the first's are taken."""
        first = self.results(splits)[0]
        return parse_method(self.reference()).with_settings(first.settings | first.chosen)

    @cached_property
    def is_outdated(self) -> bool:
        """Whether its code has changed since it was scored, so that the score says little."""
        if any(map(_is_missing, split_method(self.reference()))):
            return False  # if the row wins, the user is told which file to bring back
        splits = set(self.cells)
        try:
            code = self.method(splits).identity()["code"]
        except InputError:
            return True
        stored = self.results(splits)[0].code
        return any(stored.get(section) != identity for section, identity in code.items())


def _is_missing(part: str) -> bool:
    location = part.rpartition(":")[0]
    return location.endswith(".py") and not Path(location).is_file()


class _Field:
    """The rows that are still compared, and an account of those that are not."""

    def __init__(self, candidates: list[_Candidate], is_named: bool) -> None:
        self.candidates, self._is_named = candidates, is_named
        self.account: list[str] = []

    def keep(self, is_kept: Callable[[_Candidate], bool], others: str, remedy: str = "") -> None:
        """Keep these rows, if there are any. `others` says what sets the rest apart.

        With a `remedy` the rest may well be better, so the choice is refused if they are many.
        """
        kept = [each for each in self.candidates if is_kept(each)] or self.candidates
        compared = {each.choice for each in kept}
        gone = [each for each in self.candidates if each.choice not in compared]
        # A row that was interrupted is no reason to refuse, and `best` stands for many rows.
        is_open = remedy and not any(each.plan.minutes for each in kept)
        if is_open and len({each.choice for each in gone if each.is_complete}) >= len(compared):
            self.refuse(gone, others, remedy)
        if gone:
            self.account.append(f"not compared, as they were {others}: {_titles(gone)}")
        self.candidates = kept

    def refuse(self, rows: Sequence[_Candidate], cause: str, remedy: str) -> None:
        """Refuse to choose a method, unless the user has named one."""
        if not self._is_named:
            raise InputError(
                f"cannot tell which row is best, since these were {cause}: {_titles(rows)}. "
                f"Name a row with --method, or {remedy}"
            )


def choose(results: Results, dataset: Dataset, name: str | None = None) -> Refit:
    """Return the row that is best on validation, among those called `name` if it is given."""
    candidates = list(_candidates(results, dataset))
    if not candidates:
        raise InputError(
            f"{results.root} holds no method that finished on {dataset.name}; run a study first, "
            "without --protocol paper, data.fraction or data.noise"
        )
    candidates = _with_latest_winners(candidates, dataset, keeps_baselines=bool(name))
    field = _Field(_called(name, candidates) if name else candidates, is_named=bool(name))
    _keep_one_version(field, dataset)
    field.keep(lambda each: each.plan.task == "ranking", "scored by AUC")
    field.keep(lambda each: not each.is_outdated, "scored with other code")
    _keep_validation_like_the_test(field, dataset)
    _keep_one_split(field)
    splits = set.intersection(*(set(each.cells) for each in field.candidates))
    metric = _one_metric(field, splits)
    best = max(field.candidates, key=lambda each: each.score(splits, metric) or 0)
    return _refit(best, splits, metric, field.account)


def _one_metric(field: _Field, splits: set[int]) -> str:
    """Return the metric that all the rows were selected on, or else the task's usual one."""
    rows = field.candidates
    usual = SELECTION_METRICS[rows[0].plan.task]
    metric, *others = dict.fromkeys(each.plan.selection_metric for each in rows)
    if others:
        field.account.append("the rows were selected on different metrics; all are compared by one")
    is_shared = not others and all(each.score(splits, metric) is not None for each in rows)
    return metric if is_shared else usual


def _keep_one_version(field: _Field, dataset: Dataset) -> None:
    """Keep the rows of the log as it is now or, if there are none, of its largest past version."""
    newest = max(
        (each.plan for each in field.candidates),
        key=lambda plan: (plan.data_key == dataset.key, plan.statistics["interactions"]),
    )
    field.keep(
        lambda each: each.plan.data_key == newest.data_key,
        f"scored on another version of {dataset.name}",
        "run them on the log as it is now",
    )
    if newest.data_key != dataset.key:
        field.account.append(f"{dataset.name} has changed since then; the same settings are used")


def _keep_validation_like_the_test(field: _Field, dataset: Dataset) -> None:
    """Random validation pairs order methods differently from test pairs that are the latest."""
    if field.candidates[0].plan.task != "ranking":
        return
    cut = dataset.default_validation
    cause, remedy = "validated unlike the test", f"run them with --set data.validation={cut}"
    field.keep(lambda each: each.validation == cut, cause, remedy)
    rows = field.candidates
    if rows[0].validation != cut and len({each.choice for each in rows}) > 1:
        field.refuse(rows, cause, remedy)


def _keep_one_split(field: _Field) -> None:
    """Keep the rows of the split that most rows have, since scores compare only within one."""
    counts = Counter(split for each in field.candidates for split in each.cells)
    split = min(counts, key=lambda split: (-counts[split], split))
    remedy = f"run them with --set data.split_seed={split}"
    field.keep(lambda each: split in each.cells, "scored on other splits", remedy)


def _with_latest_winners(
    candidates: list[_Candidate], dataset: Dataset, keeps_baselines: bool
) -> list[_Candidate]:
    """Of `best`'s rows, keep each folder's latest finished winner, which outdid its baselines."""
    winners = [each for each in candidates if each.plan.minutes and each.row.label == BEST_ROW]
    if not winners:
        return candidates

    def standing(each: _Candidate) -> tuple[bool, bool]:
        return each.plan.data_key == dataset.key, each.plan.protocol.scored_part == "test"

    highest = max(map(standing, winners))
    latest: dict[str, _Candidate] = {}
    for each in winners:  # a folder's plans come newest first
        if standing(each) == highest:
            latest.setdefault(each.plan.study, each)
    baselines = [each for each in candidates if each.row.label != BEST_ROW and keeps_baselines]
    others = [each for each in candidates if not each.plan.minutes]
    return [*latest.values(), *others, *(each for each in baselines if each.plan.minutes)]


def _candidates(results: Results, dataset: Dataset) -> Iterator[_Candidate]:
    for plan in every_plan(results):
        # Under the paper's protocol, test data chose the epoch.
        if plan.protocol is EvaluationProtocol.PAPER or not is_version_of(dataset, plan):
            continue
        validation = plan.validation or paper_validation(dataset)
        seed_matters = validation == "random" or plan.split == "user"
        for row in (each for each in plan.rows if not each.data):  # thinned or corrupted pairs
            cells: dict[int, list[CellResult]] = {}
            for repeat in row.cells:
                if repeat.key and (folder := Folder.of_cell(results.root, repeat.key)).finished:
                    split = repeat.split_seed if seed_matters else 0
                    cells.setdefault(split, []).append(folder.cell_result())
            if cells:
                yield _Candidate(plan, row, results.root / plan.study, validation, cells)


def _called(name: str, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    names = [text for each in candidates for text in (each.row.label, each.row.title)]
    wanted = match_row("finished method", name, names).lower()
    return [
        each for each in candidates if wanted in (each.row.label.lower(), each.row.title.lower())
    ]


def _titles(candidates: Sequence[_Candidate]) -> str:
    titles = list(dict.fromkeys(each.row.title for each in candidates))
    return ", ".join(titles[:6]) + (f" and {len(titles) - 6} more" if titles[6:] else "")


def _refit(best: _Candidate, splits: set[int], metric: str, account: list[str]) -> Refit:
    chosen = f"{best.row.title}, from {best.plan.study}, with validation {metric_title(metric)}"
    method, settings = best.method(splits), best.results(splits)[0].settings
    if best.is_outdated:
        account.append(f"the code of {method.name} has changed since then; it is used as it is now")
    results = best.results(set(best.cells))
    epochs = statistics.median_high(
        each.best_epoch for each in results if each.settings == settings
    )
    return Refit(method, epochs, [f"{chosen} {best.score(splits, metric):.4f}", *account])
