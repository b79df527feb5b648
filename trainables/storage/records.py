"""The typed records of a cell and of a select stage, as their JSON files hold them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trainables.errors import InputError, first_fault
from trainables.storage.files import parse_json, write_json

Scores = dict[str, Annotated[float, Field(ge=0, le=1)]]
Part = Literal["validation", "test"]


class Record(BaseModel):
    """Something stored as JSON. A field that the first release lacked must have a default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read the record from a file, or raise `InputError` if the file is damaged."""
        return cls.parse(file.read_bytes(), file)

    @classmethod
    def parse(cls, text: bytes, source: Path | str) -> Self:
        """Do what `read` does, for text that came from `source`."""
        try:
            return cls.model_validate(parse_json(text, source))
        except ValidationError as error:
            raise InputError(f"{source} is damaged ({first_fault(error)})") from error

    def write(self, file: Path, *, durable: bool = True) -> None:
        """Replace `file` with this record."""
        write_json(file, self.as_json(), durable=durable)

    def as_json(self) -> dict[str, Any]:
        """Return the fields that were given, as plain values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)


class EvaluationProtocol(StrEnum):
    """What chooses a cell's epoch, and what is scored afterwards."""

    VALIDATION = "validation"
    """Validation data chooses the epoch. The test data is scored once, afterwards."""
    VALIDATION_ONLY = "validation-only"
    """Validation data chooses the epoch, and its score is the result."""
    PAPER = "paper"
    """The test data chooses the epoch, as in the papers' code."""

    @property
    def chooses_on(self) -> Part:
        """The part of the data that chooses the epoch."""
        return "test" if self is EvaluationProtocol.PAPER else "validation"

    @property
    def scored_part(self) -> Part:
        """The part of the data whose scores a table shows."""
        return "validation" if self is EvaluationProtocol.VALIDATION_ONLY else "test"

    @property
    def suffix(self) -> str:
        """The ending of a study's folder name."""
        return {"validation": "", "validation-only": "-validation", "paper": "-paper"}[self]

    @property
    def mark(self) -> str:
        """A few words for a run's name or a line of CSV. The usual protocol needs none."""
        return {
            "validation": "",
            "validation-only": "validation score, no test",
            "paper": "best test epoch",
        }[self]

    @property
    def caption(self) -> str:
        """What a table or a figure says of its scores."""
        return {
            "validation": "Test scores, with the epoch chosen on validation data.",
            "validation-only": (
                "Scores on validation data, at the best epoch. No test data was scored."
            ),
            "paper": (
                "Paper protocol: the epoch was chosen on test data, so these scores are optimistic."
            ),
        }[self]


class Epoch(Record):
    """One epoch of a stage."""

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
    """What a cell was trained on."""

    device: str
    cpu: str
    threads: int


class ErrorRecord(Record):
    """Why a cell or a select stage last failed: its `error.json`."""

    message: str
    trace: str
    time: float


class SelectionResult(Record):
    """A finished select stage's `result.json`."""

    history: list[Epoch]
    """Empty for a model that has no epochs."""
    best_epoch: int
    metrics: Scores
    """The validation scores of the best epoch."""
    capped: bool
    learned: dict[str, Any]
    chosen: dict[str, Any] = {}
    """The settings that validation chose besides the epoch, such as a blend's weights."""
    reach: Scores = {}
    inspected: bool = True
    """False after a search trial, until a cell adds the lists and what its figures need."""
    wall_seconds: float
    peak_memory_mb: int
    peak_device_memory_mb: int | None = None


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
    """A fixed entry of the key. Ranks give other metrics too."""
    select_on: str | None = None
    """The metric that chose the epoch, if that is not the task's usual one."""
    protocol: EvaluationProtocol
    data: str
    started: float
    history: list[Epoch]
    """The select stage."""
    final_history: list[Epoch]
    """The retraining or, under the paper's protocol, the only stage."""


class CellResult(CellProgress):
    """A finished cell's `result.json`."""

    validation: Scores
    test: Scores
    best_epoch: int
    capped: bool
    """The cap on epochs ended training while the score was still rising."""
    learned: dict[str, Any]
    """What the model says of itself, and what was measured of it for figures."""
    chosen: dict[str, Any] = {}
    """The settings that the select stage chose, which the tested model has."""
    timings: dict[str, float]
    reach: Scores = {}
    """Coverage, and the recall of head and of tail items."""
    peak_memory_mb: int
    peak_device_memory_mb: int | None = None
    """On a GPU."""
    finished: float
    git_commit: str | None
    versions: dict[str, str]
    hardware: Hardware

    @property
    def cut_short(self) -> bool:
        """Whether the cap ended it too soon. A falling learning rate is meant to reach the cap."""
        return self.capped and self.settings.get("train.schedule") != "linear"

    def cost(self, name: str) -> float:
        """Return `memory`, the peak in MB, or `seconds`, the time of all the cell's stages."""
        return self.peak_memory_mb if name == "memory" else sum(self.timings.values())

    def scores(self, part: Part) -> Scores:
        """Return the stored scores of one part of the data."""
        return self.test if part == "test" else self.validation
