"""One MLflow run a cell, copied from its folder. Copying again changes nothing."""

from typing import Any

from mlflow.entities import Metric

from study.display.names import dataset_title
from study.tracking.store import Run, Store, milliseconds
from trainables.storage.folder import Folder

SHOWN_METRICS = ("recall_at_20", "ndcg_at_20", "auc", "f1")
_MARKS = {"validation": "", "validation-only": ", validation only", "paper": ", best test epoch"}


def mirror_cell(store: Store, folder: Folder, *, running: bool) -> None:
    """An unfinished cell that this command is not training was interrupted, or failed."""
    finished = folder.finished
    record = folder.result() if finished else folder.progress()
    if record is None:
        return
    key, stamp = record["key"], str(record.get("finished", ""))
    earlier = store.runs["cell"].get(key)
    if earlier and earlier.tags.get("finished", stamp) != stamp:
        store.delete("cell", key)  # its folder was deleted, and it is trained anew
    elif earlier and earlier.status == "FINISHED" and not store.lost(earlier, "result.json"):
        return
    run = _run_of(store, record)
    _log_curves(store, run, record)
    if finished:
        store.log(run, _final_metrics(record))
        store.write(run, "result.json", folder.result_file.read_bytes())
        if "error" in run.tags:
            store.client.delete_tag(run.id, "error")
            del run.tags["error"]
        commit = {"mlflow.source.git.commit": record["git_commit"]} if record["git_commit"] else {}
        store.tag(run, {"finished": stamp, "capped": str(record["capped"]).lower(), **commit})
        store.set_status(run, "FINISHED", record["finished"])
    elif error := folder.error():
        store.tag(run, {"error": error.message[:1000]})
        store.write(run, "error.txt", (error.trace or error.message).encode())
        store.set_status(run, "FAILED", error.time)
    else:
        store.set_status(run, "RUNNING" if running else "KILLED")


def _run_of(store: Store, record: dict[str, Any]) -> Run:
    run = store.run(
        "cell",
        record["key"],
        experiment=dataset_title(record),
        name=f"{record['label']} seed {record['seed']}{_MARKS[record['protocol']]}",
        started=record["started"],
    )
    if "epochs" not in run.tags:
        named = {name: record[name] for name in ("method", "seed", "protocol")}
        store.log(run, [], named | record["settings"])
    return run


def _log_curves(store: Store, run: Run, record: dict[str, Any]) -> None:
    """The `epochs` tag counts what is logged, so an epoch trained twice is one point."""
    logged = [int(count) for count in run.tags.get("epochs", "0+0").split("+")]
    stages = [
        (record["history"], "curve/loss", "curve/validation_"),
        (record["final_history"], "curve/final_loss", "curve/test_"),
    ]
    points = []
    for stage, (history, loss, prefix) in enumerate(stages):
        points += curve_points(history[logged[stage] :], loss, prefix)
        logged[stage] = max(logged[stage], len(history))
    store.log(run, points)
    store.tag(run, {"epochs": f"{logged[0]}+{logged[1]}"})


def curve_points(history: list[dict[str, Any]], loss: str, prefix: str) -> list[Metric]:
    return [
        Metric(name, value, milliseconds(epoch["timestamp"]), epoch["epoch"])
        for epoch in history
        for name, value in (
            {loss: epoch["loss"]} | _shown(epoch.get("metrics", {}), prefix)
        ).items()
    ]


def _shown(metrics: dict[str, float], prefix: str) -> dict[str, float]:
    return {prefix + name: metrics[name] for name in SHOWN_METRICS if name in metrics}


def _final_metrics(result: dict[str, Any]) -> list[Metric]:
    values = _shown(result["test"], "") | _shown(result["validation"], "validation_")
    values |= {"best_epoch": result["best_epoch"], "seconds": sum(result["timings"].values())}
    timestamp = milliseconds(result["finished"])
    return [Metric(name, value, timestamp, 0) for name, value in values.items()]
