"""The command line's work, for a notebook. Bad input raises `InputError`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from study.commands import study as runner
from study.commands.recommend import Wish, recommendations
from study.datasets import load_dataset, name_of, own_name
from study.datasets.dataset import Dataset
from study.datasets.logs.build import read_log
from study.datasets.logs.description import Description, describe
from study.datasets.tables.read import read_users
from study.execution.inline import inline_device
from study.planning.options import Options, Resources, parse_protocol, parse_recipe
from study.planning.requests import requests_for, requests_for_methods
from study.results.folder import Results
from trainables.cell import run_cell
from trainables.errors import InputError, first_fault, match_name

__all__ = ["InputError", "embeddings", "load", "recommend", "run", "scores", "train"]

Data = Dataset | str | Path


def load(source: pd.DataFrame | str | Path, name: str | None = None, **description: Any) -> Dataset:
    """A DataFrame or a log's path, with any keys of a dataset TOML; or a dataset's name."""
    if name is not None and (not name or Path(name).name != name):
        raise InputError(f"the name {name!r} cannot name a file")
    if isinstance(source, pd.DataFrame):
        dataset = read_log(source, _description(description), "data")
        return replace(dataset, name=own_name(name or f"data-{dataset.key[:6]}"))
    if not description:
        dataset = load_dataset(str(source))
        return replace(dataset, name=own_name(name)) if name else dataset
    given = _description(describe(Path(source)).model_dump(exclude_defaults=True) | description)
    assert given.log
    return read_log(given.log, given, own_name(name or name_of(Path(source))))


def _description(keys: Mapping[str, Any]) -> Description:
    try:
        return Description.model_validate(keys)
    except ValidationError as error:
        raise InputError(first_fault(error)) from error


def _loaded(data: Data) -> Dataset:
    return data if isinstance(data, Dataset) else load(data)


def _options(
    dataset: Dataset,
    settings: Mapping[str, Any] | None,
    validation_only: bool,
    recipe: str | None,
    **more: Any,
) -> Options:
    values = {key.lower(): value for key, value in (settings or {}).items()}
    protocol = parse_protocol("validation", validation_only)
    return Options(
        [dataset.name], settings=values, protocol=protocol, recipe=parse_recipe(recipe), **more
    )


def train(
    method: str,
    data: Data,
    settings: Mapping[str, Any] | None = None,
    *,
    validation_only: bool = False,
    recipe: str | None = None,
    results: str | Path = "results",
) -> dict[str, Any]:
    """A study's first cell of one method, in this process. Returns its `result.json`."""
    dataset, folder = _loaded(data), Results.at(results)
    options = _options(dataset, settings, validation_only, recipe, seeds=1)
    requests = requests_for_methods([method], options)
    (plan,) = runner.plan_all(requests, folder, [dataset])
    (repeat,) = plan.wanted()
    assert repeat.cell
    return run_cell(repeat.cell, repeat.load_split(), folder.root, inline_device(Resources()))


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
    inline: bool = False,
    results: str | Path = "results",
) -> pd.DataFrame:
    """A study's name, its TOML file, or a list of methods. Returns `scores` of what it ran."""
    dataset, folder = _loaded(data), Results.at(results)
    options = _options(
        dataset, settings, validation_only, recipe, seeds=seeds, trials=tune, name=name
    )
    if isinstance(study, str | Path):
        requests = requests_for(str(study), [], [], options)
    else:
        requests = requests_for_methods(study, options)
    plans = runner.plan_all(requests, folder, [dataset])
    if failed := runner.run(plans, folder, Resources(inline=inline)):
        raise RuntimeError(
            f"{failed} cells failed, as the table's notes say; `scores` has the others"
        )
    found = scores(*(request.folder_name for request in requests), results=results)
    ran = {row.row.label for plan in plans for row in plan.rows}
    is_ours = (found.dataset == plans[0].dataset.name) & found.method.isin(ran)
    return found[is_ours].reset_index(drop=True)


def scores(*studies: str, results: str | Path = "results") -> pd.DataFrame:
    """The lines of `runs.csv`, with the study's name; by default for every study."""
    from study.report.tables.frames import runs_frame
    from study.tracking.mirror import mirror_all, opened
    from study.tracking.studies import read_study

    with opened(Results.existing(results), None) as store:
        mirror_all(store)
        known = sorted(store.runs["study"])
        names = [match_name("study", name, known) for name in studies] or known
        frames = [runs_frame(read_study(store, name)).assign(study=name) for name in names]
    if not frames:
        raise InputError(f"{results} holds no study; run one first")
    return pd.concat(frames, ignore_index=True).infer_objects()


def _frame(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))


def recommend(
    data: Data,
    method: str | None = None,
    *,
    users: Iterable[str | int] | None = None,
    top: int = 20,
    results: str | Path = "results",
) -> pd.DataFrame:
    """Return user, rank, item and source, from the best method that a study has finished."""
    wanted = None
    if users is not None:
        listed = [users] if isinstance(users, str) else list(users)
        wanted = read_users(pd.DataFrame({"user": listed}))
    wish = Wish(method, wanted, top)
    return _frame(recommendations(Results.existing(results), _loaded(data), wish, Resources()))


def embeddings(
    data: Data, method: str | None = None, *, results: str | Path = "results"
) -> pd.DataFrame:
    """Return the columns kind, id, v0, v1 and so on."""
    wish = Wish(method, embeddings=True)
    return _frame(recommendations(Results.existing(results), _loaded(data), wish, Resources()))
