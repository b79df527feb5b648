"""A study: a TOML file naming methods, sweeps, figures and the paper's figures."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from search_spaces.built_in import study_names
from search_spaces.schema.outputs import Claim, Figure, Metric
from search_spaces.schema.papers import Printed, paper_names, read_paper
from search_spaces.schema.settings import Recipe, SettingsRule, Values
from search_spaces.schema.toml import Schema, dotted, read_toml
from trainables.data import Task
from trainables.errors import InputError, match_name
from trainables.method import Method
from trainables.method.plugins import anchored, is_plugin
from trainables.method.registry import ENCODERS
from trainables.metrics import is_own


class MethodEntry(Schema):
    """`"pLightGCN-RCL"`, or a table that also gives it a label and settings that define it."""

    method: str
    label: str | None = None
    set: Values = {}
    group: str = ""
    """A heading in the table, above this row and those after it."""


class Study(Schema):
    """The content of a study file."""

    title: str = ""
    source: str = ""
    methods: list[MethodEntry] = []
    sweep: Annotated[
        dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(dotted)
    ] = {}
    recipe: Recipe = "fast"
    """How the rows are trained: as their paper did, or by the quickest route to the objective."""
    task: Task | None = None
    """By default `labelled` for graph models on data that has labels, and otherwise `ranking`."""
    metrics: list[Metric] = []
    """The table's columns. By default those of the task's paper."""
    select_on: Metric | None = None
    """The metric that chooses epochs and trials."""
    tuned_from: str | None = None
    """`STUDY` or `STUDY:ROW`, whose searches' winners the rows start from."""
    settings: list[SettingsRule] = []
    figure: list[Figure] = []
    claim: list[Claim] = []
    against: str | None = None
    """The row that gains are measured from. By default the first."""
    ours: list[str] = []
    """The rows that are not baselines, the proposed one first. By default the last row."""
    unpaired_level: float | None = Field(None, gt=0, lt=1)
    """Also mark the rows that an unpaired t-test tells from that row, at this level."""
    include: list[str] = []
    """Built-in studies that run with this one."""
    paper_datasets: list[str] = []
    printed: list[str] = []
    """The files of `search_spaces/papers` whose figures stand beside rows of the same title."""
    printed_as: dict[str, str] = {}
    """A row's title in those files, where it differs from its title here."""
    paper: Printed = {}
    """Printed figures that the study gives itself."""
    chosen_on_test: list[str] = []
    """The rows whose printed figures had their epoch or settings chosen on test data."""

    def metrics_named(self) -> list[str]:
        """Return the metrics that the table, the claims and the figures name."""
        of_claims = [claim.metric for claim in self.claim if claim.metric]
        return [*self.metrics, *of_claims, *(name for each in self.figure for name in each.metrics)]

    def with_own_metrics(self, change: Callable[[str], str]) -> Self:
        """Return the study with each name of a user's own metric changed."""

        def changed(names: Iterable[str]) -> list[str]:
            return list(dict.fromkeys(change(name) if is_own(name) else name for name in names))

        claims = [
            claim.model_copy(update={"metric": changed([claim.metric])[0]})
            if claim.metric
            else claim
            for claim in self.claim
        ]
        figures = [
            figure.model_copy(update={"metrics": changed(figure.metrics)}) for figure in self.figure
        ]
        update = {"metrics": changed(self.metrics), "claim": claims, "figure": figures}
        return self.model_copy(update=update)

    def printed_figures(self, dataset: str, title: str) -> dict[str, float]:
        """Return what the paper prints for this row on this dataset, by metric."""
        wanted = self.printed_as.get(title, title).lower()
        for figures in [self.paper, *map(read_paper, self.printed)]:
            for name, scores in figures.get(dataset, {}).items():
                if name.lower() == wanted:
                    return scores
        return {}

    @field_validator("methods", mode="before")
    @classmethod
    def _names_are_entries(cls, entries: Any) -> Any:
        if not isinstance(entries, list):
            return entries
        return [{"method": entry} if isinstance(entry, str) else entry for entry in entries]

    @field_validator("ours", mode="before")
    @classmethod
    def _one_row_is_a_list(cls, rows: Any) -> Any:
        return [rows] if isinstance(rows, str) else rows

    @field_validator("printed")
    @classmethod
    def _known_papers(cls, names: list[str]) -> list[str]:
        return [match_name("paper", name, paper_names()) for name in names]

    @field_validator("include")
    @classmethod
    def _known_studies(cls, names: list[str]) -> list[str]:
        return [match_name("study", name, study_names()) for name in names]

    @model_validator(mode="after")
    def _figures_have_an_axis(self) -> Self:
        for figure in self.figure:
            if figure.kind not in ("line", "heatmap", "curves"):
                continue
            axes = ["epoch", "seconds"] if figure.kind == "curves" else list(self.sweep)
            for name, key in [("x", figure.x), ("y", figure.y)]:
                if key is not None and key not in axes:
                    options = ", ".join(axes) or "a key of `sweep`"
                    raise ValueError(
                        f"the {name} of a {figure.kind} figure must be one of: {options}"
                    )
        return self

    @model_validator(mode="after")
    def _claims_are_distinct_and_follow_numbers(self) -> Self:
        if len({claim.text for claim in self.claim}) < len(self.claim):
            raise ValueError("two claims have the same text")
        for key in filter(None, (key for c in self.claim for key in (c.rises, c.falls))):
            if key not in self.sweep:
                raise ValueError(f"a claim follows {key}, which is not a key of `sweep`")
        return self


def read_study(path: Path) -> Study:
    """Read a study file. Its plug-in files are relative to its own folder."""
    study = read_toml(path, Study)
    if not (study.methods or study.include or study.figure):
        raise InputError(f'{path} names no methods; add a line such as methods = ["MF-BPR"]')
    methods = [
        entry.model_copy(update={"method": anchor_method(entry.method, path.parent)})
        for entry in study.methods
    ]
    study = study.with_own_metrics(lambda name: anchored(name, path.parent))
    return study.model_copy(update={"methods": methods})


def anchor_method(name: str, folder: Path) -> str:
    """Return `name` with its plug-in files, which are relative to `folder`, as absolute paths."""
    return "+".join(anchored(part, folder) for part in split_method(name))


def relative_method(name: str, folder: Path) -> str:
    """Return `name` as a study file in `folder` would give it. This undoes `anchor_method`."""
    return "+".join(relative_file(part, folder) for part in split_method(name))


def relative_file(name: str, folder: Path) -> str:
    """Return one part's name, or a metric's, with any absolute path made relative to `folder`."""
    return os.path.relpath(name, folder) if name[0] == "/" else name


def split_method(name: str) -> list[str]:
    """Split `ENCODER+LOSS`, `ENCODER-LOSS` for built-in parts, or an encoder with no loss."""
    for encoder in (each for each in ENCODERS if "+" in each):  # as in LightGCN++
        if parts := re.fullmatch(rf"({re.escape(encoder)})(?:\s*[+-](.+))?", name, re.IGNORECASE):
            return [part.strip() for part in parts.groups() if part]
    if pair := re.fullmatch(r"(.+?:\w+|[^/:+]+)\s*\+(.+)", name):  # a path may hold a `+` too
        return [part.strip() for part in pair.groups()]
    if is_plugin(name) or name.lower() in map(str.lower, ENCODERS):
        return [name]
    return name.rsplit("-", 1)


def parse_method(name: str) -> Method:
    """Return the method of this name, with its classes' default settings."""
    encoder, *loss = (anchored(part, Path.cwd()) for part in split_method(name))
    return Method(encoder, loss[0] if loss else None)
