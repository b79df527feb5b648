"""From a name or a path to a dataset."""

from pathlib import Path

from study.datasets import demo
from study.datasets.catalogue import CATALOGUE, data_folder, fetch
from study.datasets.dataset import Dataset
from study.datasets.readers import read_folder
from trainables.errors import InputError, match_name


def dataset_names() -> list[str]:
    own = sorted(folder.name for folder in data_folder().glob("*/") if folder.is_dir())
    return list(dict.fromkeys([demo.NAME, *CATALOGUE, *own]))


def load_dataset(reference: str) -> Dataset:
    """A catalogue name always means the catalogue's data; `./name` means the folder."""
    if reference.lower() == demo.NAME:
        return demo.generate()
    if reference.lower() in CATALOGUE:
        return read_folder(fetch(reference.lower()), reference.lower())
    path = Path(reference).expanduser()
    if not path.exists() and path.name == reference:
        path = data_folder() / match_name("dataset", reference, dataset_names())
    if not path.is_dir():
        problem = "is not a folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}; expected a folder with train.txt and test.txt")
    return read_folder(path, _name_of(path))


def _name_of(folder: Path) -> str:
    """A built-in name brings settings and a paper's figures, so only the real data may bear it."""
    name = folder.resolve().name
    if name.lower() in CATALOGUE and CATALOGUE[name.lower()].matches(folder):
        return name.lower()
    return f"{name}-own" if name.lower() in (demo.NAME, *CATALOGUE) else name
