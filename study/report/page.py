"""Every study of a results folder, on one page that needs no other file."""

import base64
import statistics
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import jinja2

from study.display.names import dataset_title
from study.report.figures.files import not_drawn
from study.report.scores import PlanScores, all_scores
from study.report.statistics.claims import METHOD, findings
from study.report.tables.build import build_table
from study.report.tables.groups import groups_table
from study.report.tables.notes import GAP
from study.report.tables.paper import settings_table
from study.report.tables.table import Section
from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.storage.records import CellResult

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("study.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _epoch_seconds(cell: CellResult) -> float | None:
    history = cell.history or cell.final_history
    return history[-1].seconds / len(history) if history else None


_MEASURES: list[tuple[str, str, Callable[[CellResult], float | None]]] = [
    ("Best epoch", ".0f", lambda cell: cell.best_epoch or None),
    ("Seconds an epoch", ".3g", _epoch_seconds),
    ("Seconds a cell", ",.0f", lambda cell: cell.cost("seconds")),
    ("Peak MB", ",.0f", lambda cell: cell.peak_memory_mb),
    ("Coverage", ".1%", lambda cell: cell.reach.get("coverage")),
    ("Head recall", ".4f", lambda cell: cell.reach.get("head_recall")),
    ("Tail recall", ".4f", lambda cell: cell.reach.get("tail_recall")),
]


def render_page(studies: Sequence[tuple[StudyRecord, Mapping[str, bytes]]]) -> bytes:
    """Return the page's HTML. Each study comes with its figures, as PNG files and captions."""
    plans = [plan for record, _ in studies for plan in record.plans]
    page = _TEMPLATES.get_template("page.html").render(
        studies=[_study(*study) for study in studies], datasets=_datasets(plans), method=METHOD
    )
    return page.encode()


def _study(record: StudyRecord, figures: Mapping[str, bytes]) -> dict[str, Any]:
    return {
        "name": record.name,
        "table": build_table(record),
        "claims": {text: list(each) for text, each in groupby(findings(record), lambda f: f.claim)},
        "figures": [_figure(name, figures) for name in sorted(figures) if name.endswith(".png")],
        "details": {
            "By users' activity and items' popularity": groups_table(record),
            "The ranges searched and the settings chosen": settings_table(record),
        },
        "not_drawn": not_drawn(record),
        "costs": [_costs(scores) for scores in all_scores(record) if scores.rows],
        "commands": [plan.command for plan in record.plans],
    }


def _figure(name: str, files: Mapping[str, bytes]) -> dict[str, str]:
    caption = files.get(name.removesuffix(".png") + ".txt", b"").decode()
    return {"name": name, "png": base64.b64encode(files[name]).decode(), "caption": caption}


def _costs(plan_scores: PlanScores) -> Section:
    lines = []
    for scores in plan_scores.rows:
        if not scores.complete:
            continue
        line = [scores.row.title]
        for _, style, measure in _MEASURES:
            values = [value for value in map(measure, scores.cells) if value is not None]
            whole = len(values) == scores.planned
            line.append(format(statistics.fmean(values), style) if whole else GAP)
        lines.append(line)
    hardware = [cell.hardware for scores in plan_scores.rows for cell in scores.cells]
    machines = sorted({f"{each.device}, {each.cpu}, threads: {each.threads}" for each in hardware})
    notes = [f"Means over seeds, on {'; '.join(machines)}."] if machines else []
    return Section(plan_scores.title, ["Method", *(name for name, *_ in _MEASURES)], lines, notes)


def _datasets(plans: Sequence[PlanRecord]) -> Section:
    counts = {dataset_title(plan): plan.statistics for plan in plans}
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
    return Section("", header, rows, notes if "label-0 rows" in names else [])
