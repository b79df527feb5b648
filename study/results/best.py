"""Chooses the finished row to refit, by validation scores alone."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from search_spaces.schema.study import anchor_method, parse_method
from study.datasets.dataset import Dataset
from study.datasets.splits import paper_validation
from study.display.names import match_row
from study.results.dataset_identity import is_version_of
from study.results.folder import Results
from study.results.plans import every_plan
from study.results.records import PlanRecord, RowRecord
from trainables.errors import InputError
from trainables.method import Method
from trainables.metrics import SELECTION_METRICS, metric_title, selection_score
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

    def score(self, splits: set[int]) -> float:
        scores = [selection_score(each.validation, self.plan.task) for each in self.results(splits)]
        return statistics.fmean(scores)

    def method(self, splits: set[int]) -> Method:
        """Tuning may have given each split its own settings; the first split's are taken."""
        method = parse_method(anchor_method(self.row.method, self.study_folder))
        return method.with_settings(self.results(splits)[0].settings)

    @cached_property
    def has_same_code(self) -> bool:
        """Whether today's code is what was scored. A plug-in may have been edited or removed."""
        splits = set(self.cells)
        try:
            code = self.method(splits).identity()["code"]
        except InputError:
            return False
        return code.items() <= self.results(splits)[0].code.items()


def choose(results: Results, dataset: Dataset, name: str | None = None) -> Refit:
    """Return the row that is best on validation, among those called `name` if it is given."""
    candidates = list(_candidates(results, dataset))
    if not candidates:
        raise InputError(
            f"{results.root} holds no method that finished on {dataset.name}; run a study first, "
            "and not with --protocol paper"
        )
    if name:
        candidates = _called(name, candidates)
    # The log as it is now if a study has run on it, and otherwise its largest earlier version.
    newest = max(
        (each.plan for each in candidates),
        key=lambda plan: (plan.data_key == dataset.key, plan.statistics["interactions"]),
    )
    candidates = [each for each in candidates if each.plan.data_key == newest.data_key]
    account = []
    if newest.data_key != dataset.key:
        account.append(f"{dataset.name} has changed since then; the same settings are used on it")

    like_the_test = dataset.default_validation
    for reason, is_kept in [
        ("scored by AUC", lambda each: each.plan.task == "ranking"),
        ("scored with other code", lambda each: each.has_same_code),
        ("validated unlike the test", lambda each: each.validation == like_the_test),
    ]:
        kept = [each for each in candidates if is_kept(each)] or candidates
        account += _left_out(reason, candidates, kept)
        candidates = kept
    first = candidates[0]
    if first.plan.task == "ranking" and first.validation != like_the_test and not name:
        _refuse_unless_one_method(
            candidates,
            f"were validated on {first.validation} pairs, which order methods differently from "
            f"{dataset.name}'s test pairs",
            f"--set data.validation={like_the_test}",
        )
    kept = _on_one_split(candidates, is_named=bool(name))
    account += _left_out("scored on other splits", candidates, kept)
    splits = set.intersection(*(set(each.cells) for each in kept))
    return _refit(max(kept, key=lambda each: each.score(splits)), splits, account)


def _candidates(results: Results, dataset: Dataset) -> Iterator[_Candidate]:
    for plan in every_plan(results):
        # Under the paper's protocol, test data chose the epoch.
        if plan.protocol is EvaluationProtocol.PAPER or not is_version_of(dataset, plan):
            continue
        validation = plan.validation or paper_validation(dataset)
        seed_matters = validation == "random" or plan.split == "user"
        for row in plan.rows:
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


def _on_one_split(candidates: Sequence[_Candidate], is_named: bool) -> list[_Candidate]:
    """Return the rows of the split that most rows have, since scores compare only within one."""
    counts = Counter(split for each in candidates for split in each.cells)
    split = min(counts, key=lambda split: (-counts[split], split))
    kept = [each for each in candidates if split in each.cells]
    compared = {each.row.title for each in kept}
    # A row that was interrupted before it reached this split is no reason to refuse.
    others = {each.row.title for each in candidates if _is_complete(each)} - compared
    if len(others) >= len(compared) and not is_named:
        _refuse_unless_one_method(
            candidates, "were scored on different splits", f"--set data.split_seed={split}"
        )
    return kept


def _is_complete(candidate: _Candidate) -> bool:
    return sum(map(len, candidate.cells.values())) == len(candidate.row.cells)


def _refuse_unless_one_method(candidates: Sequence[_Candidate], cause: str, option: str) -> None:
    if len({each.row.title for each in candidates}) > 1:
        raise InputError(
            f"cannot choose among {_titles(candidates)}: they {cause}. Name one with --method, "
            f"or run them again with {option} --validation-only"
        )


def _left_out(reason: str, before: Sequence[_Candidate], kept: Sequence[_Candidate]) -> list[str]:
    titles = {each.row.title for each in kept}
    gone = [each for each in before if each.row.title not in titles]
    return [f"not compared, as they were {reason}: {_titles(gone)}"] if gone else []


def _titles(candidates: Sequence[_Candidate]) -> str:
    titles = list(dict.fromkeys(each.row.title for each in candidates))
    return ", ".join(titles[:6]) + (f" and {len(titles) - 6} more" if titles[6:] else "")


def _refit(best: _Candidate, splits: set[int], account: list[str]) -> Refit:
    metric = metric_title(SELECTION_METRICS[best.plan.task])
    chosen = f"{best.row.title}, from {best.plan.study}, with validation {metric}"
    method, settings = best.method(splits), best.results(splits)[0].settings
    if not best.has_same_code:
        account.append(f"the code of {method.name} has changed since then; it is used as it is now")
    results = best.results(set(best.cells))
    epochs = statistics.median_high(
        each.best_epoch for each in results if each.settings == settings
    )
    return Refit(method, epochs, [f"{chosen} {best.score(splits):.4f}", *account])
