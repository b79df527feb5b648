"""Three plots of a study's searches: progress, importance, and each trial by each setting."""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from study.display.names import dataset_title
from study.report.figures.chart import Chart, Point
from study.report.figures.drawing import render
from study.report.figures.styles import Style
from study.report.scores import marked_title
from study.report.tables.notes import order_notes
from study.report.tables.trials import RowSearch

ByRow = Mapping[tuple[str, str], Sequence[RowSearch]]
"""The searches of each dataset and row: one for each split."""


def search_figures(searches: Sequence[RowSearch], styles: Mapping[str, Style]) -> dict[str, bytes]:
    """Return the plots as files, by name."""
    if not searches:
        return {}
    by_row = defaultdict(list)
    for each in searches:
        by_row[dataset_title(each.plan), marked_title(each.row)].append(each)
    charts = {"history": _history(searches), "importance": _importance(by_row)}
    for group in by_row.values():
        first = group[0]
        name = re.sub(r"[^\w.=-]+", "-", f"slices-{first.plan.dataset}-{first.row.title}").strip(
            "-"
        )
        charts[name] = _slices(group)
    files: dict[str, bytes] = {}
    for name, chart in charts.items():
        files |= render(name, replace(chart, styles=styles, study=searches[0].plan.study))
    return files


def _history(searches: Sequence[RowSearch]) -> Chart:
    points = []
    for each in searches:
        series = marked_title(each.row)
        labels = each.place, "trial", f"best {each.score_title}", each.row.label, series
        scores = [trial.value or 0 if trial.state == "complete" else 0 for trial in each.trials]
        for number, best in enumerate(itertools.accumulate(scores, max)):
            points.append(Point(*labels, number, best or None))
    return Chart("The best score so far", points, "curves", note=_note(searches))


def _importance(by_row: ByRow) -> Chart:
    from study.search.importance import importances  # only searches need Optuna

    points = []
    for (dataset, title), group in by_row.items():
        found = [shares for each in group if (shares := importances(each.ranges, each.scored))]
        keys = dict.fromkeys(key for shares in found for key in shares)
        means = {key: statistics.fmean(shares.get(key, 0) for shares in found) for key in keys}
        labels = f"{dataset}\n{title}", "importance", "", group[0].row.label, title
        points += [Point(*labels, key, means[key]) for key in sorted(keys, key=lambda k: -means[k])]
    note = _note([group[0] for group in by_row.values()])
    return Chart("How much each setting matters (PED-ANOVA)", points, "bars", note=note)


def _slices(group: Sequence[RowSearch]) -> Chart:
    first, points = group[0], []
    trials = [trial for each in group for trial in each.scored]
    for key, span in first.ranges.items():
        labels = dataset_title(first.plan), key, first.score_title, first.row.label
        for state in ("complete", "pruned"):
            for trial in trials:
                value = trial.values.get(key)
                if trial.state == state and value is not None:
                    x = str(value) if span.choices else value
                    points.append(Point(*labels, state, x, trial.value))
    log_x = [key for key, span in first.ranges.items() if span.log]
    title = f"{marked_title(first.row)}: each trial, by each setting"
    return Chart(title, points, "scatter", log_x, _note(group))


def _note(searches: Sequence[RowSearch]) -> str:
    return " ".join(order_notes(each.row for each in searches))
