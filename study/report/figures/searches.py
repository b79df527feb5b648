"""What a study's searches tried and found: the trials, the winners as TOML, and three plots."""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import tomli_w

from search_spaces.schema.ranges import Range
from study.display.names import dataset_title, metric_title
from study.report.figures.chart import Chart, Point, render
from study.report.scores import caveats
from study.report.tables import formats
from study.search.importance import importances
from study.tracking.studies import StudyRecord
from trainables.evaluation import SELECTION_METRICS


@dataclass(frozen=True)
class _Searched:
    """One row's search on one split, cut to the plan's number of trials."""

    plan: dict[str, Any]
    row: dict[str, Any]
    cell: dict[str, Any]
    ranges: dict[str, Range]
    trials: list[dict[str, Any]]

    @property
    def score(self) -> str:
        return f"validation {metric_title(SELECTION_METRICS[self.plan['task']])}"

    @property
    def scored(self) -> list[dict[str, Any]]:
        return [trial for trial in self.trials if trial["value"] is not None]


def _searched(record: StudyRecord) -> Iterator[_Searched]:
    for plan in record.plans:
        for row in plan["rows"]:
            for key, cell in {cell.get("search"): cell for cell in row["cells"]}.items():
                if summary := record.searches.get(key):
                    ranges = {name: Range(**span) for name, span in summary["ranges"].items()}
                    yield _Searched(plan, row, cell, ranges, summary["trials"][: plan["trials"]])


def search_files(record: StudyRecord) -> dict[str, bytes]:
    searches = list(_searched(record))
    if not searches:
        return {}
    files = {"trials.csv": formats.csv(_trials_frame(searches))} | _winner_files(searches)
    by_row = defaultdict(list)
    for each in searches:
        by_row[dataset_title(each.plan), each.row["title"]].append(each)
    files |= render("history", _history(searches))
    files |= render("importance", _importance(by_row))
    for (_, title), group in by_row.items():
        name = re.sub(r"[^\w.=-]+", "-", f"slices-{group[0].plan['dataset']}-{title}").strip("-")
        files |= render(name, _slices(group))
    return files


def winner_lines(record: StudyRecord) -> Iterator[str]:
    for each in _searched(record):
        if winner := each.cell.get("winner"):
            trial = each.trials[winner["trial"]]
            values = [
                f"{key}={value}" + (" (at the edge)" if key in winner["edges"] else "")
                for key, value in trial["values"].items()
            ]
            place = f"{dataset_title(each.plan)}, split {each.cell['split_seed']}"
            yield (
                f"{each.row['title']} on {place}: "
                f"trial {trial['number']} won with {each.score} {trial['value']:.4f}\n  "
                + ", ".join(values)
            )


def _trials_frame(searches: list[_Searched]) -> pd.DataFrame:
    keys = dict.fromkeys(key for each in searches for key in each.ranges)
    lines = [
        {
            "dataset": each.plan["dataset"],
            "method": each.row["title"],
            "trial": trial["number"],
            "state": trial["state"],
            "value": trial["value"],
            **{key: trial["values"].get(key) for key in keys},
            "data.split_seed": each.cell["split_seed"],
            "epochs": len(trial["best_so_far"]),
            "note": "; ".join(filter(None, [caveats(each.plan), trial["error"]])),
        }
        for each in searches
        for trial in each.trials
    ]
    return pd.DataFrame(lines, dtype=object)


def _winner_files(searches: list[_Searched]) -> dict[str, bytes]:
    """A study for each split. It pins that split, whose test rows the search never saw."""
    studies: dict[str, dict[str, Any]] = {}
    for each in (each for each in searches if "winner" in each.cell):
        row, split = each.row, each.cell["split_seed"]
        empty = {
            "title": f"Settings chosen on {dataset_title(each.plan)}, split {split}",
            "task": each.plan["task"],
            "methods": [],
            "settings": [{"values": {"data.split_seed": split}}],
        }
        study = studies.setdefault(f"winners-{each.plan['dataset']}-split{split}.toml", empty)
        study["methods"].append(
            {"method": row["method"], "label": row["title"], "set": row["defined_by"]}
        )
        chosen = each.cell["winner"]["settings"].items()
        values = {key: value for key, value in chosen if value is not None}  # TOML has no null
        study["settings"].append({"rows": [row["title"]], "source": "validation", "values": values})
    return {name: tomli_w.dumps(study).encode() for name, study in studies.items()}


def _history(searches: list[_Searched]) -> Chart:
    points = []
    for each in searches:
        panel = f"{dataset_title(each.plan)}, split {each.cell['split_seed']}"
        complete = [trial["value"] if trial["state"] == "complete" else 0 for trial in each.trials]
        for number, best in enumerate(itertools.accumulate(complete, max)):
            names = each.row["label"], each.row["title"]
            points.append(Point(panel, "trial", f"best {each.score}", *names, number, best or None))
    return Chart("The best score so far", points, "curves")


def _importance(by_row: dict[tuple[str, str], list[_Searched]]) -> Chart:
    points = []
    for (dataset, title), group in by_row.items():
        found = [shares for each in group if (shares := importances(each.ranges, each.scored))]
        keys = dict.fromkeys(key for shares in found for key in shares)
        means = {key: statistics.fmean(shares.get(key, 0) for shares in found) for key in keys}
        labels = f"{dataset}\n{title}", "importance", "", group[0].row["label"], title
        points += [Point(*labels, key, means[key]) for key in sorted(keys, key=lambda k: -means[k])]
    return Chart("How much each setting matters (PED-ANOVA)", points, "bars")


def _slices(group: list[_Searched]) -> Chart:
    first = group[0]
    points = [
        Point(
            dataset_title(first.plan),
            key,
            first.score,
            first.row["label"],
            state,
            str(trial["values"][key]) if span.choices else trial["values"][key],
            trial["value"],
        )
        for key, span in first.ranges.items()
        for state in ("complete", "pruned")
        for each in group
        for trial in each.scored
        if trial["state"] == state and trial["values"].get(key) is not None
    ]
    log_x = [key for key, span in first.ranges.items() if span.log]
    return Chart(f"{first.row['title']}: each trial, by each setting", points, "scatter", log_x)
