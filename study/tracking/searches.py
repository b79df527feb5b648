"""One MLflow run a search, with a run under it for each trial that has ended."""

import json
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from study.display.names import dataset_title
from study.tracking.store import Run, Store, milliseconds
from trainables.storage.files import content_key, read_json

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def mirror_search(store: Store, file: Path) -> None:
    summary = read_json(file)
    name = "search {label} split {split_seed}".format_map(summary)
    run = store.run("search", summary["key"], dataset_title(summary), name)
    version = content_key(summary)
    if run.tags.get("version") == version and not store.lost(run, file.name):
        return
    store.set_status(run, "FINISHED")
    for trial in summary["trials"]:
        if trial["state"] in _STATUS:
            _mirror_trial(store, run, summary, trial)
    store.write(run, file.name, json.dumps(summary, indent=1).encode())
    store.tag(run, {"version": version})


def _mirror_trial(
    store: Store, parent: Run, summary: dict[str, Any], trial: dict[str, Any]
) -> None:
    key, stamp = f"{summary['key']}/{trial['number']}", str(trial["ended"])
    if key in store.runs["trial"] and store.runs["trial"][key].tags["ended"] != stamp:
        store.delete("trial", key)  # its journal was deleted, and it was searched anew
    tags = {"mlflow.parentRunId": parent.id, "state": trial["state"], "ended": stamp}
    name = f"{summary['label']} trial {trial['number']}"
    run = store.run("trial", key, dataset_title(summary), name, tags, trial["started"])
    if run.status == _STATUS[trial["state"]]:
        return
    when, metric = milliseconds(trial["ended"]), f"validation_{summary['metric']}"
    points = [
        Metric(f"curve/best_{metric}", score, when, epoch)
        for epoch, score in enumerate(trial["best_so_far"], start=1)
    ]
    if trial["state"] == "complete":
        points.append(Metric(metric, trial["value"], when, 0))
    store.log(run, points, trial["values"])
    store.tag(run, {"error": trial["error"][:1000]} if trial["error"] else {})
    store.set_status(run, _STATUS[trial["state"]], trial["ended"])
