"""Every study of a results folder, on one page that needs no other file."""

import base64
import statistics
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import jinja2

from study.display.names import dataset_title
from study.report.scores import RowScores, row_scores
from study.report.statistics.claims import METHOD, findings
from study.report.tables.build import GAP, Block, build_table
from study.tracking.studies import StudyRecord

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("study.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

_MEASURES: list[tuple[str, str, Callable[[dict[str, Any]], float | None]]] = [
    ("Best epoch", ".0f", lambda result: result["best_epoch"] or None),
    (
        "Seconds an epoch",
        ".3g",
        lambda result: _epoch_seconds(result["history"] or result["final_history"]),
    ),
    ("Seconds a cell", ",.0f", lambda result: sum(result["timings"].values())),
    ("Peak MB", ",.0f", lambda result: result["peak_memory_mb"]),
    ("Coverage", ".1%", lambda result: result.get("reach", {}).get("coverage")),
    ("Head recall", ".4f", lambda result: result.get("reach", {}).get("head_recall")),
    ("Tail recall", ".4f", lambda result: result.get("reach", {}).get("tail_recall")),
]


def render_page(studies: Sequence[tuple[StudyRecord, Mapping[str, bytes]]]) -> bytes:
    """Each study comes with its figures, as PNG files by name."""
    plans = [plan for record, _ in studies for plan in record.plans]
    return (
        _TEMPLATES.get_template("page.html")
        .render(
            studies=[_section(*study) for study in studies],
            datasets=_datasets(plans),
            method=METHOD,
        )
        .encode()
    )


def _section(record: StudyRecord, figures: Mapping[str, bytes]) -> dict[str, Any]:
    return {
        "name": record.name,
        "table": build_table(record),
        "claims": {text: list(each) for text, each in groupby(findings(record), lambda f: f.claim)},
        "figures": {name: base64.b64encode(png).decode() for name, png in figures.items()},
        "costs": [_costs(plan, row_scores(record, plan)) for plan in record.plans if plan["rows"]],
        "commands": [plan["command"] for plan in record.plans],
    }


def _epoch_seconds(history: list[dict[str, Any]]) -> float | None:
    return history[-1]["seconds"] / len(history) if history else None


def _costs(plan: dict[str, Any], rows: Sequence[RowScores]) -> Block:
    lines = []
    for scores in (scores for scores in rows if scores.complete):
        line = [scores.row["title"]]
        for _, style, measure in _MEASURES:
            values = [value for value in map(measure, scores.results) if value is not None]
            whole = len(values) == scores.planned
            line.append(format(statistics.fmean(values), style) if whole else GAP)
        lines.append(line)
    machines = {
        "{device}, {cpu}, threads: {threads}".format_map(result["hardware"])
        for scores in rows
        for result in scores.results
    }
    notes = [f"Means over seeds, on {'; '.join(sorted(machines))}."] if machines else []
    return Block(dataset_title(plan), ["Method", *(name for name, *_ in _MEASURES)], lines, notes)


def _datasets(plans: Sequence[dict[str, Any]]) -> Block:
    counts = {dataset_title(plan): plan["statistics"] for plan in plans}
    names = list(dict.fromkeys(name for each in counts.values() for name in each))
    rows = [
        [
            title,
            *(f"{each[name]:,}" if name in each else "" for name in names),
            f"{each['interactions'] / each['users'] / each['items']:.3%}",
        ]
        for title, each in sorted(counts.items())
    ]
    notes = ["Interactions are positives. The KGIC paper's counts include the label-0 rows."]
    header = ["Dataset", *map(str.capitalize, names), "Density"]
    return Block("", header, rows, notes if "label-0 rows" in names else [])
