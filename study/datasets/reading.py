"""Finds and reads the files of a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from study.datasets import dataset_names, labelled, own_name
from study.datasets.catalogue import CATALOGUE, data_folder, fetch
from study.datasets.dataset import Dataset
from study.datasets.logs.build import read_log
from study.datasets.logs.description import Description
from study.datasets.logs.folders import TOML, checked, describe, unread_files
from study.datasets.tables.files import is_compressed, locate, part_files
from trainables.errors import InputError, match_name


def read_built_in(name: str) -> Dataset:
    """Read a dataset of the catalogue, after fetching it if need be."""
    return _read(_in_catalogue(name, fetch(name)), name)


def read_own(reference: str, columns: str | dict[str, Any] | None, keys: dict[str, Any]) -> Dataset:
    """Read a user's files, by their path or by their folder's name in the data folder."""
    path = _find(reference)
    given, name = describe(path, keys | ({"columns": columns} if columns else {})), name_of(path)
    if name in CATALOGUE:
        published = _in_catalogue(name, path)
        is_published = given.files == published.files and not keys
        given, name = (published, name) if is_published else (given, own_name(name))
    dataset = _read(given, name)
    notes = list(dataset.notes)
    if unread := unread_files(path, dataset.files):
        more = f" and {len(unread) - 20} more" if len(unread) > 20 else ""
        notes.append(f"not used: {', '.join(unread[:20])}{more}")
    location = "" if name in CATALOGUE else f"./{path.resolve().name}"
    return replace(dataset, notes=notes, location=location)


def read_frame(frame: pd.DataFrame, keys: dict[str, Any]) -> Dataset:
    """Read a DataFrame, and name it after its content. `keys` are those of a dataset TOML."""
    dataset = read_log(frame, checked(keys), "data")
    return replace(dataset, name=f"data-{dataset.key[:6]}")


def _find(reference: str) -> Path:
    path = Path(reference).expanduser()
    is_bare_name = path.name == reference and "*" not in reference and not path.exists()
    if is_bare_name and (not path.suffix or (data_folder() / path).exists()):
        path = data_folder() / match_name("dataset", reference, dataset_names())
    if not locate(path).is_dir() and not part_files(path):
        raise InputError(f"{path} does not exist")
    return path.parent if path.name in (*labelled.FILES, "train.txt") else path


def _in_catalogue(name: str, folder: Path) -> Description:
    entry = CATALOGUE[name]
    keys = {"test.txt": "test", "kg_final.txt": "graph"}
    files = {keys.get(file, "log"): folder / file for file in entry.files}
    return checked({**files, "ordered": entry.ordered})


def _read(given: Description, name: str) -> Dataset:
    assert given.log
    is_plain = given.model_fields_set <= {"log", "graph", "links", "ordered"}
    if given.log.name in labelled.FILES and is_plain:
        return labelled.read_labelled(given, name)
    return read_log(given.log, given, name)


def name_of(path: Path) -> str:
    """Name a dataset after its file or folder."""
    if path.name == TOML or "*" in path.name:
        return own_name(path.absolute().parent.name)
    if not path.is_dir():
        return own_name((path.with_suffix("") if is_compressed(path) else path).stem)
    name = path.resolve().name
    is_real = name.lower() in CATALOGUE and CATALOGUE[name.lower()].matches(path)
    return name.lower() if is_real and not (path / TOML).exists() else own_name(name)
