"""What a user's dataset is made of: a dataset TOML, or what its files' names say."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, StrictBool, StrictInt, model_validator

from search_spaces.schema.toml import Schema, read_toml
from trainables.errors import InputError

Role = Literal["user", "item", "rating", "label", "time"]

_TABLE = r"\.(csv|tsv|txt|dat|data|inter|parquet|pq)(\.gz)?"
_FILES = {
    "graph": rf"(kg|graph|triples){_TABLE}|.*\.kg",
    "links": rf"(item_index2entity_id|item2entity){_TABLE}|.*\.link",
    "test": rf"(.*[._-])?test{_TABLE}",
    "validation": rf"(.*[._-])?(val|valid|validation|dev){_TABLE}",
}
_LOGS = [
    rf"(.*[._-])?train{_TABLE}",
    r".*\.inter",
    rf"u\.data|(ratings|user_artists){_TABLE}",
    rf"(?!readme).*{_TABLE}",
]
_MOVIELENS = r"(ratings\.dat|u\.data|u\w\.(base|test))(\.gz)?"


class Description(Schema):
    log: Path | None = None
    """With `test`, the training rows alone."""
    validation: Path | None = None
    test: Path | None = None
    graph: Path | None = None
    links: Path | None = None
    columns: dict[Role, str | StrictBool | Annotated[StrictInt, Field(ge=1)]] = {}
    min_rating: float | None = None
    core: PositiveInt = 1
    split: Literal["user", "time", "last", "latest"] | None = None
    ordered: StrictBool = False
    """Whether each user's rows are in time order."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if self.test and self.split:
            raise ValueError("give either split or test, not both")
        if self.validation and not self.test:
            raise ValueError("a validation file needs a test file")
        if self.links and not self.graph:
            raise ValueError("links need a graph")
        for role, column in self.columns.items():
            if column is True or (column is False and role in ("user", "item")):
                raise ValueError(f"columns.{role} takes a column's name or number")
        return self

    @property
    def files(self) -> dict[str, Path]:
        return {name: value for name, value in self if isinstance(value, Path)}

    def columns_of(self, file: Path) -> dict[Any, Any]:
        """MovieLens's older files have no header."""
        if (
            not re.fullmatch(_MOVIELENS, file.name.lower())
            or {"user", "item"} & self.columns.keys()
        ):
            return self.columns
        return {"user": 1, "item": 2, "rating": 3, "time": 4} | self.columns


def describe(path: Path) -> Description:
    if path.is_dir():
        return (
            describe(path / "dataset.toml")
            if (path / "dataset.toml").exists()
            else _of_folder(path)
        )
    if path.suffix.lower() != ".toml":
        beside = {"graph": path.with_suffix(".kg"), "links": path.with_suffix(".link")}
        found = {
            name: file
            for name, file in beside.items()
            if file.exists() and beside["graph"].exists()
        }
        return Description.model_validate(
            {"log": path, **(found if path.suffix == ".inter" else {})}
        )
    given = read_toml(path, Description)
    if given.log is None:
        raise InputError(f'{path} names no log; add a line such as log = "ratings.csv"')
    return given.model_copy(
        update={n: path.parent / file.expanduser() for n, file in given.files.items()}
    )


def _of_folder(folder: Path) -> Description:
    left = sorted(file for file in folder.iterdir() if file.is_file() and file.name[0] not in ".~")

    def take(role: str, pattern: str) -> Path | None:
        found = [file for file in left if re.fullmatch(pattern, file.name.lower())]
        if len(found) > 1:
            names = " or ".join(file.name for file in found[:5])
            raise InputError(
                f"{folder}: the {role} could be {names}; give that file, or a dataset TOML"
            )
        return left.pop(left.index(found[0])) if found else None

    files = {role: take(role, pattern) for role, pattern in _FILES.items()}
    log = next(filter(None, (take("log", pattern) for pattern in _LOGS)), None)
    if log and not re.fullmatch(_LOGS[0], log.name.lower()):  # `ab_test.csv` is no part of a split
        files |= {"test": None, "validation": None}
    if log is None:
        raise InputError(
            f"{folder} holds no log: no CSV, TSV, Parquet or .inter file, and no train.txt"
        )
    try:
        return Description.model_validate({"log": log, **files})
    except ValueError as error:
        found = ", ".join(file.name for file in files.values() if file)
        raise InputError(
            f"{folder} has {found}, but lacks the test or graph file that goes with it"
        ) from error
