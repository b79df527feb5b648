"""From a name, a path or a DataFrame to a dataset.

The readers are imported only for files, since pandas and PyArrow are slow to import.
"""

from typing import TYPE_CHECKING, Any

from study.datasets import demo
from study.datasets.catalogue import CATALOGUE, data_folder
from study.datasets.dataset import Dataset
from trainables.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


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
        if name == demo.NAME:
            return demo.generate()
    from study.datasets.reading import read_built_in, read_own

    return read_built_in(name) if name in CATALOGUE else read_own(reference, columns, keys)


def load_frame(frame: "pd.DataFrame", **keys: Any) -> Dataset:
    """Read a DataFrame, and name it after its content. `keys` are those of a dataset TOML."""
    from study.datasets.reading import read_frame

    return read_frame(frame, keys)


def own_name(name: str) -> str:
    """Mark a built-in name as the user's own, since the real one brings a paper's settings."""
    return f"{name}-own" if name.lower() in (demo.NAME, *CATALOGUE) else name
