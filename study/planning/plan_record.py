"""A plan as it is stored: all that a report needs besides the cells' results."""

import os
from pathlib import Path
from typing import Any

from search_spaces.schema.settings import has_settings
from study.datasets.splits import dropped_users
from study.display.names import find_row
from study.planning.plan import Plan, PlannedRow, Repeat
from trainables.method import Method

_COLUMNS = {"ranking": ["recall_at_20", "ndcg_at_20"], "labelled": ["auc", "f1", "f1_fixed"]}


def plan_record(plan: Plan) -> dict[str, Any]:
    request, dataset = plan.request, plan.planner.dataset
    study, options = request.study, request.options
    splits = dict.fromkeys(repeat.split for row in plan.rows for repeat in row.repeats)
    command = f"python -m study.run {request.command}"
    titles = [row.title for row in request.rows]
    references = [find_row(name, titles) for name in (options.against, study.against) if name]
    return {
        "study": request.folder_name,
        "title": study.title or request.name,
        "source": study.source,
        "command": f"{command} {options.flags(dataset.location or dataset.name)}",
        **dataset.tags,
        "statistics": dataset.statistics(),
        "data_key": dataset.key,
        "split": dataset.split,
        "has_settings": has_settings(dataset.name),
        "protocol": options.protocol,
        "set": dict(options.settings),
        "trials": options.trials,
        "task": plan.task,
        "metrics": study.metrics or _COLUMNS[plan.task],
        "dropped_users": [
            dropped_users(dataset, split) for split in splits if plan.task == "labelled"
        ],
        "figures": [figure.model_dump(exclude_defaults=True) for figure in study.figure],
        "claims": [claim.model_dump(exclude_defaults=True) for claim in study.claim],
        "against": next(filter(None, references), None),
        "unpaired_level": study.unpaired_level,
        "paper_datasets": study.paper_datasets,
        "command_for_others": f"{command} {options.flags('DATASET')}",
        "rows": [_row_record(plan, row) for row in plan.rows],
    }


def _row_record(plan: Plan, planned: PlannedRow) -> dict[str, Any]:
    row, request = planned.row, plan.request
    paper = request.study.paper.get(plan.planner.dataset.name, {})
    comparable = request.options.protocol != "validation-only" and request.study.task in (
        None,
        plan.task,
    )
    figures = {label.lower(): values for label, values in paper.items() if comparable}
    search = planned.repeats[0].search
    searched = search.ranges if search else {}
    return {
        "label": row.label,
        "title": row.title,
        "group": row.group,
        "added": row.added,
        "method": _reference(row.method, plan.planner.results / request.folder_name),
        "defined_by": dict(row.method.overrides),
        "swept": dict(row.swept),
        "paper": figures.get(row.title.lower(), {}),
        "guesses": [key for key in planned.resolved.guesses if key not in searched],
        "notes": planned.resolved.notes,
        "cells": [_cell_record(planned, repeat) for repeat in planned.repeats],
    }


def _cell_record(planned: PlannedRow, repeat: Repeat) -> dict[str, Any]:
    cell, search = repeat.cell, repeat.search
    record = {"seed": repeat.seed, "split_seed": repeat.split_seed, "key": cell and cell.key}
    if search is None:
        return record
    if cell is None or repeat.winner is None:
        return record | {"search": search.key}
    values = repeat.winner["values"]
    winner = {
        "trial": repeat.winner["number"],
        "settings": planned.row.open_part(cell.identity["settings"]),
        "edges": [key for key, value in values.items() if search.ranges[key].at_edge(value)],
    }
    return record | {"search": search.key, "winner": winner}


def _reference(method: Method, folder: Path) -> str:
    """How a study in `folder` would name the method."""
    names = [name for name in (method.encoder, method.loss) if name]
    return "+".join(os.path.relpath(name, folder) if name[0] == "/" else name for name in names)
