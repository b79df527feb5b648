"""A study's records with scores of a test's own choosing, and no training."""

from study.results.records import PlanRecord
from study.results.study_record import StudyRecord
from trainables.storage.records import CellResult


def cell_of(key, score, name="data", **changes):
    fields = {
        **dict.fromkeys(["key", "method", "label", "dataset", "data"], key),
        **dict.fromkeys(["seed", "started", "finished", "best_epoch", "peak_memory_mb"], 1),
        **{field: {} for field in ("code", "settings", "validation", "learned", "timings")},
        **{field: [] for field in ("metrics", "history", "final_history")},
        "synthetic": False,
        "protocol": "validation",
        "test": {"recall_at_20": score},
        "capped": False,
        "git_commit": None,
        "versions": {},
        "hardware": {"device": "cpu", "cpu": name, "threads": 1},
    }
    return CellResult(**fields | changes)


def row_of(label, seeds, name, swept):
    return {
        "label": "X" if swept else label,
        "title": label,
        "swept": {swept: float(label)} if swept else {},
        "group": name,
        "added": False,
        "method": "MF+BPR",
        "defined_by": {},
        "paper": {"recall_at_20": 0.0696},
        "guesses": ["loss.tau"],
        "notes": [],
        "cells": [{"seed": n, "split_seed": n, "key": f"{label}/{n}"} for n in range(seeds)],
    }


def record_of(rows, name="data", swept=None, **changes):
    """`rows` maps a label to its seeds' scores, with None for a seed that has not finished."""
    plan = {
        **dict.fromkeys(["study", "title", "source", "dataset", "data_key"], name),
        **dict.fromkeys(["command", "command_for_others"], name),
        **{field: [] for field in ("claims", "figures", "paper_datasets", "dropped_users")},
        "synthetic": False,
        "split": "user",
        "statistics": {"users": 2, "items": 5, "interactions": 4},
        "has_settings": True,
        "protocol": "validation",
        "set": {},
        "trials": 0,
        "task": "ranking",
        "metrics": ["recall_at_20"],
        "against": None,
        "unpaired_level": None,
        "rows": [row_of(label, len(values), name, swept) for label, values in rows.items()],
    }
    cells = {
        f"{label}/{seed}": cell_of(f"{label}/{seed}", value, name)
        for label, values in rows.items()
        for seed, value in enumerate(values)
        if value is not None
    }
    return StudyRecord(name, [PlanRecord(**plan | changes)], cells)
