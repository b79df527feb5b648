"""One MLflow run a search, with its winner, and a run under it for each trial that has ended."""

import itertools
from pathlib import Path

from study.display.names import dataset_title
from study.results.records import SearchRecord, TrialRecord
from study.tracking import views
from study.tracking.runs import NAME, Point, Run, milliseconds
from study.tracking.store import LONGEST_ERROR, LONGEST_NAME, Store
from trainables.metrics import metric_title
from trainables.storage.files import content_key
from trainables.storage.names import SEARCH

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_STATE_TAGS = ("version", "row", "winner", "began", "logged_winner")
"""A search's new run gets all other tags of its old one, since they may be a user's."""


def mirror_search(store: Store, file: Path, *, running: bool) -> None:
    """Bring the runs of the search that `file` summarises up to date.

    MLflow never changes a parameter. So the winner's settings become parameters only when the
    command is no longer `running`, and a search that later finds another winner gets a new run.
    """
    text = file.read_bytes()  # once, since a running search replaces the file
    search = SearchRecord.parse(text, file)
    complete = [trial for trial in search.trials if trial.state == "complete"]
    best = max(complete, key=lambda trial: trial.value or 0, default=None)
    began = search.trials[0].started if search.trials else None
    stamps = {"began": began and str(began), "logged_winner": best and str(best.ended)}
    earlier = store.runs["search"].get(search.key)
    name, kept = f"search {search.label} split {search.split_seed}", {}
    if earlier and any(earlier.tags.get(tag, stamp) != stamp for tag, stamp in stamps.items()):
        kept = {key: value for key, value in earlier.tags.items() if key not in _STATE_TAGS}
        name = kept.get(NAME, name)
        store.delete("search", search.key)
    run = store.run("search", search.key, dataset_title(search), name, kept, began)
    ended = {f"{search.key}/{trial.number}" for trial in search.trials if trial.state in _STATUS}
    for key in [key for key in store.runs["trial"] if key.startswith(f"{search.key}/")]:
        if key not in ended:  # its journal was deleted, or the trial is to be run again
            store.delete("trial", key)
    for trial in search.trials:
        if trial.state in _STATUS:
            _mirror_trial(store, run, search, trial, is_best=trial is best)
    _log_summary(store, run, search, best, text)
    if best and not running and "logged_winner" not in run.tags:
        score = Point(_score(search), best.value or 0, milliseconds(best.ended))
        params = {"method": search.label, "trial": best.number} | best.values
        store.update(run, metrics=[score], params=params, tags={"logged_winner": str(best.ended)})
    ends = [trial.ended for trial in search.trials if trial.ended]
    unfinished = "RUNNING" if running else "KILLED"
    status = unfinished if len(ends) < len(search.trials) else "FINISHED"
    tags = {"began": str(began) if began else None}
    store.update(run, tags=tags, status=status, ended=max(ends, default=None))


def read_search(store: Store, key: str) -> SearchRecord:
    """Return the summary that a search's run holds, from its folder if that has the same."""
    run, file = store.runs["search"][key], store.results.search_file(key)
    if file.exists() and _version(own := SearchRecord.read(file)) == run.tags.get("version"):
        return own
    return SearchRecord.parse(store.read_bytes(run, SEARCH), f"{SEARCH} of the MLflow run {run.id}")


def _version(search: SearchRecord) -> str:
    return content_key(search.as_json())


def _score(search: SearchRecord) -> str:
    return f"validation_{search.metric}"


def _log_summary(
    store: Store, run: Run, search: SearchRecord, best: TrialRecord | None, text: bytes
) -> None:
    version = _version(search)
    if run.tags.get("version") == version and "row" in run.tags and not store.lost(run, SEARCH):
        return
    store.write(run, SEARCH, text)
    experiment, view = store.experiment(dataset_title(search)), f"search-{search.key}"
    name = f"Trials of {search.label[:LONGEST_NAME]}, split {search.split_seed}"
    views.save_view(store, experiment, view, name, views.trials_view(search))
    winner = f"trial {best.number}" if best else None
    tags = {"version": version, "row": search.label, "winner": winner}
    store.set_description(run, _description(search, best, views.runs_address(experiment.id, view)))
    store.update(run, metrics=_best_so_far(search), tags=tags)


def _best_so_far(search: SearchRecord) -> list[Point]:
    """Return the best score against the trial's number, up to the first that has not ended."""
    points, best = [], None
    for trial in itertools.takewhile(lambda trial: trial.state in _STATUS, search.trials):
        if trial.state == "complete":
            best = max(best or 0, trial.value or 0)
        if best is not None:
            when = milliseconds(trial.ended)
            points.append(Point(f"by_trial/best_{_score(search)}", best, when, trial.number))
    return points


def _description(search: SearchRecord, best: TrialRecord | None, trials: str) -> str:
    links = f"[Its trials, best first]({trials}) · [Charts of them]({trials}&compareRunsMode=CHART)"
    if best is None:
        return f"No trial has completed.\n\n{links}"
    # Indented lines are code, so a user's names and values stay text.
    settings = "\n".join(f"    {key} = {value!r}" for key, value in best.values.items())
    return (
        f"**Trial {best.number} is the best of {len(search.trials)}**, with a validation "
        f"{metric_title(search.metric)} of {best.value:.4f}.\n\n{links}\n\n{settings}"
    )


def _mirror_trial(
    store: Store, parent: Run, search: SearchRecord, trial: TrialRecord, is_best: bool
) -> None:
    key, stamp = f"{search.key}/{trial.number}", str(trial.ended)
    if key in store.runs["trial"] and store.runs["trial"][key].tags["ended"] != stamp:
        store.delete("trial", key)  # its journal was deleted, and it was searched anew
    name = f"{trial.number:02} {search.label} split {search.split_seed}"
    place = {"mlflow.parentRunId": parent.id, "state": trial.state, "ended": stamp}
    run = store.run("trial", key, dataset_title(search), name, place, trial.started)
    tags = {**place, "winner": "true" if is_best else None}
    if run.status == _STATUS[trial.state] and "search" in run.tags:
        store.update(run, tags=tags)  # the winner may be another, and the search's run a new one
        return
    when = milliseconds(trial.ended)
    points = [
        Point(f"curve/best_{_score(search)}", score, when, epoch)
        for epoch, score in enumerate(trial.best_so_far, start=1)
    ]
    if trial.value is not None:
        points.append(Point(_score(search), trial.value, when))
    error = trial.error and trial.error[:LONGEST_ERROR]
    tags |= {"search": search.key, "row": search.label, "error": error}
    if run.tags.get(NAME) == f"{search.label} trial {trial.number}":  # the first release's name
        tags[NAME] = name[:LONGEST_NAME]
    params = {"trial": trial.number} | trial.values
    status = _STATUS[trial.state]
    store.update(run, metrics=points, params=params, tags=tags, status=status, ended=trial.ended)
