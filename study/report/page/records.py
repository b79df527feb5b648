"""What the terminal and the page show of a study. It is stored, so that it is worked out once."""

from typing import Literal

from study.report.statistics.inference import Verdict
from study.report.tables.table import Table
from trainables.storage.records import Record

Origin = Literal["paper", "other data", "own"]
"""A paper's claim on that paper's data, the same on other data, or a question of one's own."""


class Judged(Record):
    """The verdict on one claim on one dataset."""

    claim: str
    dataset: str
    verdict: Verdict
    origin: Origin
    is_planned: bool
    """False on those of the paper's datasets that the study was never run on."""
    evidence: str
    part: str
    """The comparison that decides."""
    leans_against: bool
    """That comparison's mean goes against the claim."""
    note: str


class Printout(Record):
    """What the terminal shows."""

    table: Table
    claims: list[Judged]
    claim_notes: list[str]
    winners: list[str]


class MethodName(Record):
    """A row's label, with what it stands for."""

    label: str
    method: str
    defined_by: str
    anchor: str


class Contest(Record):
    """What rows must share for their scores to compare, whichever study they are in."""

    dataset: str
    data_key: str
    task: str
    protocol: str
    validation: str | None
    splits: tuple[int, ...]
    metric: str


class Entry(Record):
    """A finished row, as a candidate for the best on its dataset."""

    contest: Contest
    study: str
    title: str
    method: MethodName
    swept: bool
    uses_order: bool
    cells: frozenset[str]
    scores: dict[str, float]
    """By the repeat's seed and split."""


class DatasetScores(Record):
    """What the page adds to one section of a study's table."""

    methods: list[MethodName]
    """One for each row."""
    mark_notes: list[str]
    """Those of the section's notes that only explain marks."""
    row_notes: list[str]
    """Those that are about single rows."""


class Unfinished(Record):
    """The cells that a study lacks on one dataset."""

    dataset: str
    planned: int
    missing: int
    errors: list[str]
    """One for each failed cell, after its row's name."""
    command: str


Box = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""


class Picture(Record):
    """A figure, with the parts that the page lays out anew for a narrow screen."""

    name: str
    caption: str
    webp: str
    """In base64, like every file here."""
    size: tuple[int, int]
    panels: list[Box]
    legend: list[Box]
    files: dict[str, str]


class Download(Record):
    """A table, with its files by name."""

    table: Table
    files: dict[str, str]


class StudyPage(Record):
    """A study's part of the page."""

    name: str
    title: str
    source: str
    printout: Printout
    files: dict[str, str]
    sections: list[DatasetScores]
    unfinished: list[Unfinished]
    entries: list[Entry]
    figures: list[Picture]
    search_figures: list[Picture]
    slices_left_out: int
    not_drawn: list[str]
    more_tables: dict[str, Download]
    commands: list[str]
    datasets: dict[str, dict[str, int]]
