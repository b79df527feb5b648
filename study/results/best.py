"""Which finished method to refit. Test scores play no part."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.schema.study import anchor_method, parse_method
from study.datasets.dataset import Dataset
from study.display.console import messages
from study.display.names import match_row, metric_title
from study.results.folder import Results
from trainables.errors import InputError
from trainables.evaluation import SELECTION_METRICS, selection_score
from trainables.method import Method
from trainables.storage.files import read_json
from trainables.storage.folder import Folder


@dataclass(frozen=True)
class Choice:
    method: Method
    epochs: int


@dataclass(frozen=True)
class _Row:
    plan: dict[str, Any]
    row: dict[str, Any]
    cells: list[tuple[int, dict[str, Any]]]
    """Each finished cell's split seed and result."""

    def on(self, splits: set[int]) -> list[dict[str, Any]]:
        return [result for split, result in self.cells if split in splits or not splits]

    def score(self, splits: set[int]) -> float:
        return statistics.fmean(selection_score(each["validation"]) for each in self.on(splits))


def plans_in(results: Results) -> list[dict[str, Any]]:
    """The newest first. Under the paper's protocol, test data chose the epoch."""
    files = sorted(results.root.glob("*/plans/*.json"), key=lambda file: -file.stat().st_mtime_ns)
    return [plan for plan in map(read_json, files) if plan["protocol"] != "paper"]


def _finished_rows(results: Results, dataset: Dataset) -> Iterator[_Row]:
    for plan in plans_in(results):
        if plan["dataset"] != dataset.name and plan["data_key"] != dataset.key:
            continue
        for row in plan["rows"]:
            folders = [
                (cell["split_seed"], Folder.of_cell(results.root, str(cell["key"])))
                for cell in row["cells"]
            ]
            if cells := [(split, folder.result()) for split, folder in folders if folder.finished]:
                yield _Row(plan, row, cells)


def choose(results: Results, dataset: Dataset, name: str | None = None) -> Choice:
    rows = list(_finished_rows(results, dataset))
    if not rows:
        raise InputError(
            f"{results.root} holds no method that finished on {dataset.name}; run a study first, "
            "and not with --protocol paper"
        )
    if name:
        names = [each.row[field] for each in rows for field in ("label", "title")]
        name = match_row("finished method", name, names)
        rows = [
            each
            for each in rows
            if name.lower() in (each.row["label"].lower(), each.row["title"].lower())
        ]
    # Scores compare only on the same data, task and splits.
    keys = [each.plan["data_key"] for each in rows]
    key = dataset.key if dataset.key in keys else keys[0]
    rows = [each for each in rows if each.plan["data_key"] == key]
    rows = [each for each in rows if each.plan["task"] == "ranking"] or rows
    splits = set.intersection(*({split for split, _ in each.cells} for each in rows))
    best = max(rows, key=lambda each: each.score(splits))
    metric = metric_title(SELECTION_METRICS[best.plan["task"]])
    messages.print(
        f"{best.row['title']}, from {best.plan['study']}, "
        f"with validation {metric} {best.score(splits):.4f}"
    )
    if key != dataset.key:
        messages.print(f"{dataset.name} has changed since then; the same settings are used on it")
    return _choice(best, splits, results.root / best.plan["study"])


def _choice(best: _Row, splits: set[int], folder: Path) -> Choice:
    """Tuning may have given each split its own settings; the first split's are taken."""
    first = best.on(splits)[0]
    method = parse_method(anchor_method(best.row["method"], folder)).with_settings(
        first["settings"]
    )
    if any(first["code"][part] != code for part, code in method.identity()["code"].items()):
        messages.print(f"the code of {method.name} has changed since then; it is used as it is now")
    epochs = [each["best_epoch"] for _, each in best.cells if each["settings"] == first["settings"]]
    return Choice(method, statistics.median_high(epochs))
