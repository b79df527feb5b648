"""From a name, a path or a DataFrame to a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from study.datasets import demo, labelled
from study.datasets.catalogue import CATALOGUE, data_folder, fetch
from study.datasets.dataset import Dataset
from study.datasets.logs.build import read_log
from study.datasets.logs.description import Description
from study.datasets.logs.folders import TOML, checked, describe, unread_files
from study.datasets.tables.files import is_compressed, locate, part_files
from trainables.errors import InputError, match_name


def dataset_names() -> list[str]:
    """List the built-in datasets, and then the user's own in the data folder."""
    own = sorted(folder.name for folder in data_folder().glob("*/") if folder.is_dir())
    return list(dict.fromkeys([demo.NAME, *CATALOGUE, *own]))


def load_dataset(
    reference: str, columns: str | dict[str, Any] | None = None, **keys: Any
) -> Dataset:
    """Load a dataset by its name or path. A built-in name wins over a folder: `./name` is that.

    `columns` is the text of the `--columns` option, and `keys` are those of a dataset TOML.
    A built-in dataset has no use for `columns`, so that it can share a command with a user's file.
    """
    name = reference.lower()
    if name == demo.NAME or name in CATALOGUE:
        if keys:
            raise InputError(f"{name} is built in, and takes no {', '.join(keys)}")
        return (
            demo.generate() if name == demo.NAME else _read(_in_catalogue(name, fetch(name)), name)
        )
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


def load_frame(frame: pd.DataFrame, **keys: Any) -> Dataset:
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


def own_name(name: str) -> str:
    """Mark a built-in name as the user's own, since the real one brings a paper's settings."""
    return f"{name}-own" if name.lower() in (demo.NAME, *CATALOGUE) else name


def name_of(path: Path) -> str:
    """Name a dataset after its file or folder."""
    if path.name == TOML or "*" in path.name:
        return own_name(path.absolute().parent.name)
    if not path.is_dir():
        return own_name((path.with_suffix("") if is_compressed(path) else path).stem)
    name = path.resolve().name
    is_real = name.lower() in CATALOGUE and CATALOGUE[name.lower()].matches(path)
    return name.lower() if is_real and not (path / TOML).exists() else own_name(name)
