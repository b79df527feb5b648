"""The typed records of a cell and of a select stage, as their JSON files hold them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trainables.errors import InputError, first_fault
from trainables.storage.files import read_json, write_json

Scores = dict[str, Annotated[float, Field(ge=0, le=1)]]


class Record(BaseModel):
    """Something stored as JSON. A field that the first release lacked must have a default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls.model_validate(read_json(file))
        except ValidationError as error:
            raise InputError(f"{file} is damaged ({first_fault(error)})") from error

    def write(self, file: Path, *, durable: bool = True) -> None:
        write_json(file, self.as_json(), durable=durable)

    def as_json(self) -> dict[str, Any]:
        """Return the fields that were given, as plain values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class EvaluationProtocol(StrEnum):
    """What chooses a cell's epoch, and what is scored afterwards."""

    VALIDATION = "validation"
    VALIDATION_ONLY = "validation-only"
    PAPER = "paper"

    @property
    def suffix(self) -> str:
        """The ending of a study's folder name."""
        return {"validation": "", "validation-only": "-validation", "paper": "-paper"}[self]

    @property
    def scored_part(self) -> Literal["validation", "test"]:
        """The part of the data whose scores a table shows."""
        return "validation" if self is EvaluationProtocol.VALIDATION_ONLY else "test"


class Epoch(Record):
    epoch: int
    steps: int
    """Counted from the start of the stage, like `seconds`."""
    seconds: float
    timestamp: float
    loss: float
    terms: dict[str, float] = {}
    """The model's extra loss terms, which `loss` includes."""
    metrics: Scores = {}
    """Empty if the epoch was not scored."""


class Hardware(Record):
    device: str
    cpu: str
    threads: int


class CellProgress(Record):
    """What is known of a cell while it trains."""

    key: str
    method: str
    label: str
    dataset: str
    synthetic: bool
    code: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    metrics: list[str]
    protocol: EvaluationProtocol
    data: str
    started: float
    history: list[Epoch]
    final_history: list[Epoch]


class CellResult(CellProgress):
    """A finished cell's `result.json`."""

    validation: Scores
    test: Scores
    best_epoch: int
    capped: bool
    learned: dict[str, Any]
    timings: dict[str, float]
    reach: Scores = {}
    peak_memory_mb: int
    finished: float
    git_commit: str | None
    versions: dict[str, str]
    hardware: Hardware
