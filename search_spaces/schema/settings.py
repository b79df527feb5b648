"""Stored settings: values for a dataset, each with its source."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from search_spaces.schema.toml import Schema, dotted, read_toml
from trainables.data import Task
from trainables.encoders import Encoder
from trainables.method import Method

FOLDER = Path(__file__).parents[1] / "settings"
Values = Annotated[dict[str, Any], BeforeValidator(dotted)]


class Block(Schema):
    """Values for the methods and datasets named. An empty list names them all."""

    values: Values
    source: Literal["paper", "validation", "guess", "user"] = "user"
    note: str | None = None
    """Printed under a table, for instance where training departs from a paper's."""
    datasets: list[str] = []
    encoders: list[str] = []
    losses: list[str] = []
    rows: list[str] = []
    family: Literal["table", "graph"] | None = None
    """Only encoders that start from one table of users and items, or only graph models."""
    task: Task | None = None
    most_pairs: PositiveInt | None = None
    """Only datasets with at most this many interactions."""
    chosen_on_split: NonNegativeInt | None = None
    """The split whose validation rows chose the values. No other random split gets them."""

    def applies_to(self, method: Method, label: str, dataset: str, task: Task, pairs: int) -> bool:
        if pairs > (self.most_pairs or pairs):
            return False
        parts = method.parts
        model = parts["encoder"].cls
        families = {None: True, "table": issubclass(model, Encoder), "graph": model.needs_graph}
        if not families[self.family] or self.task not in (None, task):
            return False
        loss = parts["loss"].name if "loss" in parts else ""
        wanted = [(self.datasets, dataset), (self.encoders, parts["encoder"].name)]
        return all(
            not names or name.lower() in map(str.lower, names)
            for names, name in [*wanted, (self.losses, loss), (self.rows, label)]
        )


class _File(Schema):
    settings: list[Block]


def has_settings(dataset: str) -> bool:
    return (FOLDER / "datasets" / f"{dataset}.toml").is_file()


def stored_blocks(dataset: str) -> list[Block]:
    """Those for any dataset, then this dataset's own."""
    files = [FOLDER / "default.toml", FOLDER / "datasets" / f"{dataset}.toml"]
    return [block for file in files if file.is_file() for block in read_toml(file, _File).settings]
