"""One MLflow run a search, with a run under it for each trial that has ended."""

from pathlib import Path

from mlflow.entities import Metric

from study.display.names import dataset_title
from study.results.records import SearchRecord, TrialRecord
from study.tracking.store import LONGEST_ERROR, Run, Store, milliseconds
from trainables.storage.files import content_key
from trainables.storage.names import SEARCH

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def mirror_search(store: Store, file: Path) -> None:
    """Bring the runs of the search that `file` summarises up to date."""
    text = file.read_bytes()  # once, since a running search replaces the file
    search = SearchRecord.parse(text, file)
    name = f"search {search.label} split {search.split_seed}"
    run = store.run("search", search.key, dataset_title(search), name)
    for trial in search.trials:
        if trial.state in _STATUS:
            _mirror_trial(store, run, search, trial)
    if run.tags.get("version") != _version(search) or store.lost(run, SEARCH):
        store.write(run, SEARCH, text)
        store.tag(run, {"version": _version(search)})
    store.set_status(run, "FINISHED")


def read_search(store: Store, key: str) -> SearchRecord:
    """Return the summary that a search's run holds, from its folder if that has the same."""
    run, file = store.runs["search"][key], store.results.search_file(key)
    if file.exists() and _version(own := SearchRecord.read(file)) == run.tags.get("version"):
        return own
    return SearchRecord.parse(store.read_bytes(run, SEARCH), f"{SEARCH} of the MLflow run {run.id}")


def _version(search: SearchRecord) -> str:
    return content_key(search.as_json())


def _mirror_trial(store: Store, parent: Run, search: SearchRecord, trial: TrialRecord) -> None:
    key, stamp = f"{search.key}/{trial.number}", str(trial.ended)
    if key in store.runs["trial"] and store.runs["trial"][key].tags["ended"] != stamp:
        store.delete("trial", key)  # its journal was deleted, and it was searched anew
    tags = {"mlflow.parentRunId": parent.id, "state": trial.state, "ended": stamp}
    name = f"{search.label} trial {trial.number}"
    run = store.run("trial", key, dataset_title(search), name, tags, trial.started)
    store.tag(run, tags)  # the parent is new if someone deleted the search's run
    if run.status == _STATUS[trial.state]:
        return
    when, metric = milliseconds(trial.ended), f"validation_{search.metric}"
    points = [
        Metric(f"curve/best_{metric}", score, when, epoch)
        for epoch, score in enumerate(trial.best_so_far, start=1)
    ]
    if trial.state == "complete" and trial.value is not None:
        points.append(Metric(metric, trial.value, when, 0))
    store.log(run, points, trial.values)
    if trial.error:
        store.tag(run, {"error": trial.error[:LONGEST_ERROR]})
    store.set_status(run, _STATUS[trial.state], trial.ended)
