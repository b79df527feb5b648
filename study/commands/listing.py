"""What the `list` and `data` commands print."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

from search_spaces.schema.space import space_names
from search_spaces.schema.study import read_study, study_file, study_names
from study.datasets import dataset_names, demo, load_dataset
from study.datasets.catalogue import CATALOGUE, data_folder
from study.datasets.dataset import Dataset
from study.datasets.splits import SPLITTERS, dropped_users
from study.display.console import output, print_table
from study.display.names import dataset_title
from study.planning.settings import DataSettings
from trainables.data import Split
from trainables.method.registry import ENCODERS, LOSSES, Part
from trainables.settings import Settings, TrainSettings


def _heading(text: str) -> None:
    output.print(f"\n{text}", style="bold")


def list_everything() -> None:
    _heading("Studies")
    studies = {name: read_study(study_file(name)) for name in study_names()}
    print_table(["Name", "Title", "After"], ([n, s.title, s.source] for n, s in studies.items()))
    output.print(f"\nSearch spaces: {', '.join(space_names())}")
    _heading(f"Datasets (in {data_folder()})")
    print_table(["Name", "State", "About"], map(_dataset_line, dataset_names()))
    for section, title, parts in [("encoder", "Encoders", ENCODERS), ("loss", "Losses", LOSSES)]:
        for cls in dict.fromkeys(part.cls for part in parts.values()):
            names = ", ".join(_defined(part) for part in parts.values() if part.cls is cls)
            _heading(f"{title}: {names}")
            output.print(inspect.getdoc(cls))
            _print_settings(section, cls.Config)
    _heading("Training")
    _print_settings("train", TrainSettings)
    _heading("Data")
    _print_settings("data", DataSettings)
    output.print("\nThese are the classes' defaults; a dataset's stored settings win over them.")


def _dataset_line(name: str) -> list[str]:
    if name == demo.NAME:
        return [name, "generated", "Synthetic data for trying the product"]
    if name not in CATALOGUE:
        return [name, "here", "Your own"]
    here = all((data_folder() / name / file).exists() for file in CATALOGUE[name].files)
    return [name, "here" if here else "to download", CATALOGUE[name].about]


def _defined(part: Part) -> str:
    fixed: Mapping[str, Any] = part.fixed
    values = ", ".join(f"{key}={value}" for key, value in fixed.items())
    return f"{part.name} ({values})" if values else part.name


def _print_settings(section: str, config: type[Settings]) -> None:
    rows = []
    for name, field in config.model_fields.items():
        literal = typing.get_origin(field.annotation) is typing.Literal
        choices = f" [{'|'.join(typing.get_args(field.annotation))}]" if literal else ""
        meaning = f"{field.description or ''}{choices}"
        rows.append([f"{section}.{field.alias or name}", str(field.default), meaning])
    if rows:
        print_table(["Key", "Default", "Meaning"], rows)


_SPLITS = {
    "user": "at random for each user, shown for split seed 0",
    "time": "by one global time",
    "last": "each user's last two items",
    "given": "given files",
}


def describe_dataset(reference: str) -> None:
    dataset = load_dataset(reference)
    counts = dataset.statistics()
    counts |= {f"dropped: {why}": count for why, count in dataset.dropped.items()}
    lines = [["files", ", ".join(file.name for file in dataset.files)]] if dataset.files else []
    lines += [[f"{role} column", name] for role, name in dataset.columns.items()]
    lines += [[name, f"{count:,}"] for name, count in counts.items()]
    lines += [["key", dataset.key], ["split", _SPLITS[dataset.split]]]
    try:
        for task in ["ranking", *(["labelled"] if dataset.negatives else [])]:
            parts = _part_sizes(dataset, SPLITTERS[task](dataset, 0))
            lines += [[f"{task}: {name}", f"{count:,}"] for name, count in parts.items()]
    finally:  # what was read helps to see why it cannot be split
        print_table([dataset_title(dataset.tags), ""], lines, numeric=True)


def _part_sizes(dataset: Dataset, split: Split) -> dict[str, int]:
    train, validation = split.selection.train, split.selection.validation
    sizes = {
        "training rows": len(train.interactions) + len(train.negatives or ()),
        "validation rows": len(validation),
        "test rows": len(split.test),
        "users with no training positive": dropped_users(dataset, split),
    }
    if dataset.validation and dataset.test:
        sizes["validation rows of new users or items, not scored"] = len(dataset.validation) - len(
            validation
        )
        sizes["test rows of new users or items, not scored"] = len(dataset.test) - len(split.test)
    return sizes
