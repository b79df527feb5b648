"""From a name or a path to a dataset."""

from dataclasses import replace
from pathlib import Path

from study.datasets import demo
from study.datasets.catalogue import CATALOGUE, data_folder, fetch
from study.datasets.dataset import Dataset
from study.datasets.logs.build import read_log
from study.datasets.logs.description import describe
from study.datasets.numbered import FILES, is_numbered, read_folder
from trainables.errors import InputError, match_name


def dataset_names() -> list[str]:
    own = sorted(folder.name for folder in data_folder().glob("*/") if folder.is_dir())
    return list(dict.fromkeys([demo.NAME, *CATALOGUE, *own]))


def load_dataset(reference: str) -> Dataset:
    """A catalogue name always means the catalogue's data; `./name` means the folder."""
    if reference.lower() == demo.NAME:
        return demo.generate()
    if reference.lower() in CATALOGUE:
        name = reference.lower()
        return read_folder(fetch(name), name, CATALOGUE[name].ordered)
    path = Path(reference).expanduser()
    if (
        not path.exists()
        and path.name == reference
        and (not path.suffix or (data_folder() / path).exists())
    ):
        path = data_folder() / match_name("dataset", reference, dataset_names())
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.name in FILES[:3]:
        path = path.parent
    if path.is_dir() and is_numbered(path) and not (path / "dataset.toml").exists():
        name = name_of(path)
        dataset = read_folder(path, name, name in CATALOGUE and CATALOGUE[name].ordered)
    else:
        given = describe(path)
        assert given.log
        dataset = read_log(given.log, given, name_of(path))
    return (
        dataset
        if dataset.name in CATALOGUE
        else replace(dataset, location=f"./{path.resolve().name}")
    )


def own_name(name: str) -> str:
    """A built-in name brings settings and a paper's figures, so only the real data may bear it."""
    return f"{name}-own" if name.lower() in (demo.NAME, *CATALOGUE) else name


def name_of(path: Path) -> str:
    if path.is_file():
        stem = Path(path.name.removesuffix(".gz")).stem
        return own_name(path.absolute().parent.name if path.name == "dataset.toml" else stem)
    name = path.resolve().name
    is_real = name.lower() in CATALOGUE and CATALOGUE[name.lower()].matches(path)
    return name.lower() if is_real and not (path / "dataset.toml").exists() else own_name(name)
