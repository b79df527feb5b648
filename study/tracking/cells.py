"""One MLflow run a cell, copied from its folder. Copying again changes nothing."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from study.display.names import dataset_title
from study.tracking.runs import Point, Run, milliseconds
from study.tracking.store import LONGEST_ERROR, Store
from trainables.metrics import HEADLINE, Ranks
from trainables.metrics.lists import TopLists
from trainables.storage.folder import Folder
from trainables.storage.lists import parse_lists
from trainables.storage.names import LISTS, RANKS, RESULT
from trainables.storage.ranks import parse_ranks
from trainables.storage.records import CellProgress, CellResult, Epoch, Part


def mirror_cell(store: Store, folder: Folder, *, running: bool) -> None:
    """Bring a cell's run up to date.

    An unfinished cell that this command is not `running` was interrupted, or has failed.
    """
    record = store.cell_result(folder) if folder.finished else folder.cell_progress()
    if record is None:
        return
    stamp = _stamp(record)
    earlier = store.runs["cell"].get(record.key)
    if earlier and earlier.tags.get("finished", stamp) != stamp:
        store.delete("cell", record.key)  # its folder was deleted, and it is trained anew
    elif earlier and _is_whole(store, earlier, folder):
        return
    name = ", ".join(filter(None, [f"{record.label} seed {record.seed}", record.protocol.mark]))
    run = store.run("cell", record.key, dataset_title(record), name, started=record.started)
    points, epochs = _new_curve_points(run, record)
    tags: dict[str, str | None] = {"epochs": epochs, "error": None}
    status, ended = "RUNNING" if running else "KILLED", None
    if isinstance(record, CellResult):
        points += _result_points(record)
        tags |= _store_files(store, run, record, folder)
        status, ended = "FINISHED", record.finished
    elif error := folder.error():
        store.write(run, "error.txt", (error.trace or error.message).encode())
        tags["error"] = error.message[:LONGEST_ERROR]
        status, ended = "FAILED", error.time
    elif not running:
        tags["error"] = "interrupted; the same command goes on from here"
    params = None if "epochs" in run.tags else _params(record)
    store.update(run, metrics=points, params=params, tags=tags, status=status, ended=ended)


def read_cell(store: Store, key: str) -> CellResult:
    """Return the result that a finished run holds, from the cell's folder if that has the same."""
    run, folder = store.runs["cell"][key], Folder.of_cell(store.results.root, key)
    if folder.finished and _stamp(own := store.cell_result(folder)) == run.tags.get("finished"):
        return own
    return CellResult.parse(store.read_bytes(run, RESULT), f"{RESULT} of the MLflow run {run.id}")


def read_ranks(store: Store, key: str) -> dict[Part, Ranks]:
    """Return the ranks that a finished run holds, if any."""
    run = store.runs["cell"][key]
    if "ranks" not in run.tags:
        return {}
    if own := Folder.of_cell(store.results.root, key).ranks():
        return own
    if store.lost(run, RANKS):
        return {}
    return parse_ranks(store.read_bytes(run, RANKS), f"{RANKS} of the MLflow run {run.id}")


def read_lists(store: Store, key: str) -> TopLists | None:
    """Return the top lists that a finished run holds, if any."""
    run = store.runs["cell"][key]
    if "lists" not in run.tags:
        return None
    if own := Folder.of_cell(store.results.root, key).lists():
        return own
    if store.lost(run, LISTS):
        return None
    return parse_lists(store.read_bytes(run, LISTS), f"{LISTS} of the MLflow run {run.id}")


def _arrays(folder: Folder) -> list[Path]:
    """Return the cell's files of arrays. A tag named after each says that the run has it."""
    return [file for file in (folder.ranks_file, folder.lists_file) if file.exists()]


def _stamp(record: CellProgress) -> str:
    """Return what tells two results with the same key apart: the time that each finished."""
    return str(record.finished) if isinstance(record, CellResult) else ""


def _is_whole(store: Store, run: Run, folder: Folder) -> bool:
    has_arrays = all(
        file.stem in run.tags and not store.lost(run, file.name) for file in _arrays(folder)
    )
    return run.status == "FINISHED" and not store.lost(run, RESULT) and has_arrays


def _params(record: CellProgress) -> dict[str, Any]:
    named = {"method": record.method, "seed": record.seed, "protocol": record.protocol}
    return named | ({"select_on": record.select_on} if record.select_on else {}) | record.settings


def _new_curve_points(run: Run, record: CellProgress) -> tuple[list[Point], str]:
    """Return the points of the epochs that the run lacks, and the tag that then counts them all."""
    select, final = (int(count) for count in run.tags.get("epochs", "0+0").split("+"))
    points = []
    for epoch in record.history[select:]:
        points += _curve_points(epoch, "loss", "validation_")
    for epoch in record.final_history[final:]:
        points += _curve_points(epoch, "final_loss", "test_")
    select, final = max(select, len(record.history)), max(final, len(record.final_history))
    return points, f"{select}+{final}"


def _curve_points(epoch: Epoch, loss: str, prefix: str) -> list[Point]:
    values = {loss: epoch.loss} | _headline(epoch.metrics, prefix)
    for term, value in epoch.terms.items():
        values[loss + "_" + re.sub(r"\W", "_", term)[:100]] = value  # as MLflow allows in a name
    when = milliseconds(epoch.timestamp)
    return [Point(f"curve/{name}", value, when, epoch.epoch) for name, value in values.items()]


def _headline(metrics: Mapping[str, float], prefix: str) -> dict[str, float]:
    return {prefix + name: metrics[name] for name in HEADLINE if name in metrics}


def _result_points(result: CellResult) -> list[Point]:
    values = _headline(result.test, "") | _headline(result.validation, "validation_")
    if result.select_on in result.validation:
        values[f"validation_{result.select_on}"] = result.validation[result.select_on]
    values |= {"best_epoch": result.best_epoch, "seconds": sum(result.timings.values())}
    return [Point(name, value, milliseconds(result.finished)) for name, value in values.items()]


def _store_files(store: Store, run: Run, result: CellResult, folder: Folder) -> dict[str, str]:
    """Store a finished cell's files, and return the tags that say what its run holds."""
    store.write(run, RESULT, folder.result_file.read_bytes())
    tags = {"finished": _stamp(result), "capped": str(result.cut_short).lower()}
    for file in _arrays(folder):
        store.write(run, file.name, file.read_bytes())
        tags[file.stem] = "true"
    if result.git_commit:
        tags["mlflow.source.git.commit"] = result.git_commit
    return tags
