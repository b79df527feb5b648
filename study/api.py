"""The command line's work, for a notebook. Bad input raises `InputError`."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from study.commands import cells
from study.commands.best import Budget, find_best
from study.commands.export import export_model
from study.commands.recommend import Wish, recommendations
from study.commands.study import check_memory, plan_all, run_plans
from study.commands.view import View
from study.datasets import load_dataset, load_frame, own_name
from study.datasets.dataset import Dataset
from study.execution.inline import training_device
from study.execution.resources import Resources
from study.planning.options import Options, parse_protocol, parse_recipe, split_names
from study.planning.requests import requests_for, requests_for_methods
from study.report.tables.frames import runs_frame
from study.results.folder import Results
from study.results.study_record import StudyRecord, studies_in_folder
from trainables.cell import run_cell
from trainables.errors import InputError, match_name

__all__ = [
    "InputError",
    "best",
    "embeddings",
    "export",
    "load",
    "recommend",
    "run",
    "scores",
    "similar_items",
    "top_lists",
    "train",
    "user_scores",
]

Data = Dataset | str | Path


def load(source: pd.DataFrame | str | Path, name: str | None = None, **keys: Any) -> Dataset:
    """Load a DataFrame or a log's path, with any keys of a dataset TOML, or a dataset by name."""
    if name is not None and (not name or Path(name).name != name):
        raise InputError(f"the name {name!r} cannot name a file")
    if isinstance(source, pd.DataFrame):
        dataset = load_frame(source, **keys)
    else:
        dataset = load_dataset(str(source), **keys)
    return replace(dataset, name=own_name(name)) if name else dataset


def train(
    method: str,
    data: Data,
    settings: Mapping[str, Any] | None = None,
    *,
    validation_only: bool = False,
    recipe: str | None = None,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> dict[str, Any]:
    """Train a study's first cell of one method in this process, and return its `result.json`."""
    dataset, folder = _loaded(data), Results.at(results)
    options = replace(_options(dataset, settings, validation_only, recipe), seeds=1)
    resources = Resources(cpus_per_trial=cpus_per_trial, gpus_per_trial=gpus_per_trial)
    (plan,) = plan_all(requests_for_methods([method], options), folder, [dataset])
    check_memory([plan], folder, resources)
    (repeat,) = plan.wanted()
    assert repeat.cell
    with training_device(resources, repeat.cell.method) as device:
        return run_cell(repeat.cell, repeat.load_split(), folder.root, device)


def run(
    study: str | Path | Sequence[str],
    data: Data,
    settings: Mapping[str, Any] | None = None,
    *,
    seeds: int = 3,
    tune: int = 0,
    validation_only: bool = False,
    recipe: str | None = None,
    name: str | None = None,
    metrics: Sequence[str] = (),
    select_on: str | None = None,
    tuned_from: str | None = None,
    inline: bool = False,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Run a study by its name or its TOML file, or a list of methods, and return its `scores`."""
    dataset, folder = _loaded(data), Results.at(results)
    options = _options(dataset, settings, validation_only, recipe)
    options = replace(
        options, seeds=seeds, trials=tune, name=name, metrics=split_names(_listed(metrics))
    )
    options = replace(options, select_on=select_on, tuned_from=tuned_from)
    resources = Resources(None, cpus_per_trial, gpus_per_trial, inline=inline)
    if isinstance(study, str | Path):
        requests = requests_for(str(study), [], [], options)
    else:
        requests = requests_for_methods(study, options)
    plans = plan_all(requests, folder, [dataset])
    _raise_if_any(run_plans(plans, folder, resources))
    return _own_runs(folder, [(plan.request.folder_name, plan.dataset.name) for plan in plans])


def best(
    data: Data,
    minutes: float = 10,
    *,
    time_blind: bool = False,
    name: str | None = None,
    add: Sequence[str] = (),
    select_on: str | None = None,
    validation_only: bool = False,
    inline: bool = False,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Find the best model in this time, and return the `scores` of it and of the baselines."""
    budget = Budget(minutes, time.monotonic(), time_blind)
    dataset, folder = _loaded(data), Results.at(results)
    options = _options(dataset, None, validation_only, None)
    options = replace(options, seeds=1, name=name, add=_listed(add), select_on=select_on)
    resources = Resources(None, cpus_per_trial, gpus_per_trial, inline=inline)
    found = find_best(dataset, options, budget, folder, resources)
    _raise_if_any(found.failed)
    return _own_runs(folder, [(found.study, found.dataset)])


def scores(
    *studies: str, metrics: Sequence[str] = (), results: str | Path = "results"
) -> pd.DataFrame:
    """Return the lines of `runs.csv`, with the study's name; by default for every study."""
    from study.commands.report import studies_in_mlflow

    found = studies_in_mlflow(Results.existing(results), split_names(_listed(metrics)))
    if not found:
        raise InputError(f"{results} holds no study; run one first")
    names = [match_name("study", name, sorted(found)) for name in studies] or sorted(found)
    return _runs(found[name] for name in names)


def user_scores(
    cell: str, data: Data, metrics: Sequence[str] = (), *, results: str | Path = "results"
) -> pd.DataFrame:
    """Return each scored user's metrics in a finished cell, whose key `scores` gives."""
    names = split_names(_listed(metrics))
    return cells.user_scores(Results.existing(results), cell, _loaded(data), names)


def top_lists(
    cell: str, data: Data, top: int = 20, *, results: str | Path = "results"
) -> pd.DataFrame:
    """Return user, rank, item and held_out, for the lists that a finished cell was scored on."""
    return cells.top_lists(Results.existing(results), cell, _loaded(data), top)


def recommend(
    data: Data,
    method: str | None = None,
    *,
    users: Iterable[str | int] | None = None,
    history: pd.DataFrame | str | Path | None = None,
    history_columns: str | None = None,
    top: int = 20,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Return user, rank, item and source, from the best method that a study has finished."""
    listed = None
    if users is not None:
        listed = pd.DataFrame({"user": [users] if isinstance(users, str) else list(users)})
    rows = Path(history).expanduser() if isinstance(history, str) else history
    wish = Wish(method, listed, top, history=rows, history_columns=history_columns)
    resources = Resources(None, cpus_per_trial, gpus_per_trial)
    return _frame(recommendations(Results.existing(results), _loaded(data), wish, resources))


def embeddings(
    data: Data,
    method: str | None = None,
    *,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Return the columns kind, id, v0, v1 and so on, from the same model as `recommend`."""
    wish, resources = Wish(method, embeddings=True), Resources(None, cpus_per_trial, gpus_per_trial)
    return _frame(recommendations(Results.existing(results), _loaded(data), wish, resources))


def similar_items(
    data: Data,
    method: str | None = None,
    *,
    top: int = 20,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Return item, rank and similar: each item's nearest, by the same model as `recommend`."""
    wish = Wish(method, top=top, similar=True)
    resources = Resources(None, cpus_per_trial, gpus_per_trial)
    return _frame(recommendations(Results.existing(results), _loaded(data), wish, resources))


def export(
    data: Data,
    method: str | None = None,
    *,
    output: str | Path | None = None,
    cpus_per_trial: float = 1,
    gpus_per_trial: float | None = None,
    results: str | Path = "results",
) -> Path:
    """Write `recommend`'s model for `study.serving.load_model`, and return its folder."""
    folder = Path(output).expanduser() if output else None
    resources = Resources(None, cpus_per_trial, gpus_per_trial)
    return export_model(Results.existing(results), _loaded(data), method, resources, folder)


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _loaded(data: Data) -> Dataset:
    return data if isinstance(data, Dataset) else load(data)


def _options(
    dataset: Dataset, settings: Mapping[str, Any] | None, validation_only: bool, recipe: str | None
) -> Options:
    return Options(
        [dataset.name],
        settings={key.lower(): value for key, value in (settings or {}).items()},
        protocol=parse_protocol("validation", validation_only),
        recipe=parse_recipe(recipe),
    )


def _raise_if_any(failed: int) -> None:
    if failed:
        raise RuntimeError(
            f"{failed} cells failed, as the table's notes say; `scores` has the others"
        )


def _own_runs(results: Results, studies_and_datasets: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Return the lines of a command's own plans, without those of earlier commands."""
    found, own = View().apply(studies_in_folder(results), results), []
    for study, dataset in studies_and_datasets:
        (stored,) = (each for each in found[study].plans if each.dataset == dataset)
        own.append(replace(found[study], plans=[stored.replace(earlier=[])]))
    return _runs(own)


def _runs(studies: Iterable[StudyRecord]) -> pd.DataFrame:
    frames = [runs_frame(record).assign(study=record.name) for record in studies]
    return pd.concat(frames, ignore_index=True).infer_objects()


def _frame(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))
