"""What a user's dataset is made of, as a dataset TOML or the `--columns` option says it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, StrictBool, StrictInt, field_validator, model_validator

from search_spaces.schema.toml import Schema
from study.datasets.tables.roles import SKIPPED
from trainables.errors import InputError, match_name

_ROLES = ("user", "item", "items", "rating", "label", "time")
Column = str | StrictBool | Annotated[StrictInt, Field(ge=1)]


class Description(Schema):
    """The keys of a dataset TOML."""

    log: Path | None = None
    """With `test`, the training rows alone."""
    validation: Path | None = None
    test: Path | None = None
    graph: Path | None = None
    links: Path | None = None
    sheets: list[str] = []
    columns: dict[str, Column] = {}
    min_rating: float | None = None
    core: PositiveInt = 1
    split: Literal["user", "time", "last", "latest"] | None = None
    ordered: StrictBool | None = None
    """Whether each user's rows are in time order."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _parse(cls, columns: Any) -> Any:
        return parse_columns(columns) if isinstance(columns, str) else columns

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if self.test and self.split:
            raise ValueError("give either split or test, not both")
        if self.log and self.validation and not self.test:
            raise ValueError(
                "a validation file needs a test file; name one with test in a dataset TOML"
            )
        if self.log and self.links and not self.graph:
            raise ValueError("links need a graph")
        for role, column in self.columns.items():
            if role not in (*_ROLES, SKIPPED):
                raise ValueError(f"columns.{role} is no role; the roles are {', '.join(_ROLES)}")
            if column is True or (column is False and role in ("user", "item")):
                raise ValueError(f"columns.{role} takes a column's name or number")
        is_lists = self.columns == {"user": 1, "items": 2}
        if SKIPPED in self.columns and type(self.columns[SKIPPED]) is not int:
            raise ValueError(f"columns.{SKIPPED} is no role")
        if "items" in self.columns and not is_lists:
            raise ValueError("lists are named as user,items with no other column")
        return self

    @property
    def files(self) -> dict[str, Path]:
        """The paths that are given, by their keys."""
        return {name: value for name, value in self if isinstance(value, Path)}


def parse_columns(text: str) -> dict[str, Column]:
    """Read `user,item,-,time` or `user=buyer,time=-` as the `columns` table of a dataset TOML."""
    words = [word.strip() for word in text.split(",")]
    if len({"=" in word for word in words}) > 1:
        raise InputError(f"--columns takes roles in order, or role=name pairs, not both: {text!r}")
    columns: dict[str, Column] = {}
    for number, word in enumerate(words, 1):
        role, is_pair, name = map(str.strip, word.partition("="))
        if word != SKIPPED:
            role = match_name("column role", "time" if role == "timestamp" else role, _ROLES)
            if role in columns:
                raise InputError(f"--columns names the {role} twice: {text!r}")
        if not is_pair:
            columns[role] = number
        else:
            columns[role] = int(name) if name.isdecimal() else False if name == SKIPPED else name
    return columns
