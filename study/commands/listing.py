"""The `list` command."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

from search_spaces.schema.space import space_names
from search_spaces.schema.study import read_study, study_file, study_names
from study.datasets import dataset_names, demo
from study.datasets.catalogue import CATALOGUE, data_folder
from study.display.console import output, print_table
from study.planning.data_settings import DataSettings
from trainables.method.registry import ENCODERS, LOSSES, Part
from trainables.settings import Settings, TrainSettings


def _heading(text: str) -> None:
    output.print(f"\n{text}", style="bold")


def list_everything() -> None:
    """Print the studies, the datasets, and every part with its settings."""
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
