"""The typed records of a plan and of a search, as their JSON files hold them."""

from collections.abc import Iterator
from typing import Any, Literal

from search_spaces.schema.outputs import Claim, Figure
from search_spaces.schema.ranges import Range
from trainables.data import Task
from trainables.metrics import SELECTION_METRICS, Look, metric_look
from trainables.storage.records import EvaluationProtocol, Record

BEST_ROW = "Best"
"""The label of the row that the `best` command chose."""


class TrialRecord(Record):
    """One trial of a search."""

    number: int
    state: Literal["running", "complete", "pruned", "failed"]
    value: float | None
    values: dict[str, Any]
    """The searched settings."""
    best_so_far: list[float]
    """The best validation score up to each epoch."""
    error: str | None
    started: float | None
    ended: float | None


class SearchRecord(Record):
    """A search's `search.json`: a summary of Optuna's journal."""

    key: str
    label: str
    dataset: str
    synthetic: bool
    split_seed: int
    seed: int
    metric: str
    ranges: dict[str, Range]
    exhausted: bool
    """Every point of the space has been tried."""
    trials: list[TrialRecord]


class Winner(Record):
    """The trial of a search whose settings a cell uses."""

    trial: int
    settings: dict[str, Any]
    inert: dict[str, Any] | None = None
    """The row's other settings, which had no effect at these values but may at others."""
    edges: list[str]
    """The searched keys whose value lies at the edge of its range."""


class RepeatRecord(Record):
    """One seed of one row."""

    seed: int
    split_seed: int
    key: str | None
    """The cell's key. None while the row's search has no winner."""
    search: str | None = None
    winner: Winner | None = None


class RowRecord(Record):
    """One line of a table."""

    label: str
    title: str
    """The label, with any swept values."""
    group: str
    added: bool
    method: str
    """As a study file in the study's folder would name it."""
    defined_by: dict[str, Any]
    swept: dict[str, Any]
    data: dict[str, float] = {}
    """`data.fraction` and `data.noise`, if they change the row's training pairs."""
    uses_order: bool = False
    """Its method reads the order of the training pairs, which the others may not."""
    paper: dict[str, float]
    paper_on_test: bool = False
    """The printed figures come from epochs or settings that were chosen on test data."""
    guesses: list[str]
    notes: list[str]
    cells: list[RepeatRecord]


class Scored(Record):
    """How much of the data one split's scores rest on."""

    users: int
    of_users: int
    """All users of the dataset."""
    pairs: int
    of_pairs: int
    """All held-out pairs, with those of users and items too new to be scored."""


class OwnMetric(Record):
    """A user's function that a plan uses as a metric."""

    reference: str
    """`file.py:function`, with the file relative to the study's folder."""
    lower_is_better: bool
    allowed_in: str
    """The id of the results folder where a command named it. A copy does not run it unasked."""


class PlanRecord(Record):
    """One study on one dataset: all that a report needs besides the cells' results."""

    study: str
    title: str
    source: str
    command: str
    dataset: str
    synthetic: bool
    statistics: dict[str, int]
    data_key: str
    data_sample: list[int] = []
    """Hashes of a few pairs, which tell a log that has grown from another of the same name."""
    split: str
    validation: Literal["random", "latest", "fixed"] | None = None
    """How the validation pairs were cut. The first release did not record it."""
    recipe: Literal["paper", "fast"] = "paper"
    has_settings: bool
    protocol: EvaluationProtocol
    set: dict[str, Any]
    trials: int
    minutes: float | None = None
    """The budget, if the `best` command chose the rows."""
    task: Task
    metrics: list[str]
    own_metrics: dict[str, OwnMetric] = {}
    select_on: str | None = None
    """The metric that chose epochs and trials, if that is not the task's usual one."""
    tuned_from: str | None = None
    """The study whose winners the rows start from."""
    dropped_users: list[int]
    scored: list[Scored] = []
    """One for each split."""
    figures: list[Figure]
    claims: list[Claim]
    against: str | None
    ours: list[str] = []
    """The rows that are not baselines. The first is the one that the study proposes."""
    unpaired_level: float | None
    paper_datasets: list[str]
    command_for_others: str
    rows: list[RowRecord]
    earlier: list["PlanRecord"] = []
    """The plans that this one replaced, newest first, cut to the finished rows that it lacks."""

    @property
    def selection_metric(self) -> str:
        """The metric that chose epochs and trials."""
        return self.select_on or SELECTION_METRICS[self.task]

    def look(self, metric: str) -> Look:
        """Return how this plan's tables show a metric."""
        own = self.own_metrics.get(metric)
        look = metric_look(metric)
        return look._replace(lower_is_better=own.lower_is_better) if own else look

    def metrics_used(self) -> list[str]:
        """Return the metrics of the table, of the claims and of the figures."""
        of_claims = [claim.metric or self.selection_metric for claim in self.claims]
        of_figures = [metric for figure in self.figures for metric in figure.metrics]
        return list(dict.fromkeys([*self.metrics, *of_claims, *of_figures]))

    def repeats(self) -> Iterator[RepeatRecord]:
        """Yield the repeats of this plan's own rows."""
        return (repeat for row in self.rows for repeat in row.cells)

    def with_earlier(self) -> list["PlanRecord"]:
        """Return this plan and the earlier ones, renaming rows so that no two share a title."""
        plans, taken = [self], {row.title.lower() for row in self.rows}
        for plan in self.earlier:
            rows = []
            for row in plan.rows:
                mark, count = "", 0
                while (row.title + mark).lower() in taken:
                    count += 1
                    mark = f" [earlier {count}]"
                rows.append(row.replace(label=row.label + mark, title=row.title + mark))
                taken.add(rows[-1].title.lower())
            titles = {old.title: new.title for old, new in zip(plan.rows, rows, strict=True)}
            plans.append(plan.replace(rows=rows, against=titles.get(plan.against or "")))
        return plans
