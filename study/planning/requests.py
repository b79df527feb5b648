"""From the words of a command to the studies that it asks for."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from search_spaces.built_in import study_file, study_names
from search_spaces.schema.outputs import with_figures
from search_spaces.schema.settings import Recipe, SettingsRule
from search_spaces.schema.space import Space, read_space
from search_spaces.schema.study import MethodEntry, Study, read_study, split_method
from study.planning.checks import check_options, check_study
from study.planning.options import Options
from study.planning.rows import Row, rows_of
from trainables.encoders import TrainableModel
from trainables.errors import InputError
from trainables.method.plugins import anchored
from trainables.method.registry import find_encoder, find_loss
from trainables.metrics import match_metric
from trainables.storage import names

DEFAULT_TRIALS = 40


@dataclass(frozen=True)
class Request:
    """A study as one command runs it."""

    name: str
    command: str
    study: Study
    rows: Sequence[Row]
    options: Options

    @property
    def recipe(self) -> Recipe:
        """The option's, else `fast` for tuned rows, else the study's own."""
        return self.options.recipe or ("fast" if self.is_tuned else self.study.recipe)

    @property
    def is_tuned(self) -> bool:
        """Whether its rows are searched, or start from the winners of another study."""
        return bool(self.options.trials or self.study.tuned_from)

    @cached_property
    def space(self) -> Space:
        """What is searched. It is empty unless the command asks for trials."""
        if not self.options.trials:
            return Space()
        return read_space(self.options.space or {"paper": "default", "fast": "fast"}[self.recipe])

    @property
    def folder_name(self) -> str:
        """The study's folder. Runs whose tables mean different things get different ones."""
        if self.options.name or self.name == "search":
            name = self.options.name or self.name
        elif self.options.trials:
            name = f"{self.name}-tuned"
        elif self.options.tuned_from:
            name = f"{self.name}-from-tuned"
        elif (self.study.recipe, self.recipe) == ("paper", "fast"):
            name = f"{self.name}-fast"
        else:
            name = self.name
        return name + self.options.protocol.suffix


def requests_for(
    reference: str, encoders: Sequence[str], losses: Sequence[str], options: Options
) -> list[Request]:
    """Return the study named, with any that it includes, or the `grid` or `search` asked for."""
    name = reference.lower()
    if name == "search":
        options = replace(options, trials=options.trials or DEFAULT_TRIALS)
    if options.space and not options.trials:
        raise InputError("--space belongs to search, or to a study with --tune N")
    if name in ("grid", "search"):
        requests = [_grid_request(name, encoders, losses, options)]
    elif encoders or losses:
        raise InputError("--encoders and --losses belong to grid; a study takes --add ENCODER+LOSS")
    elif options.name is not None:
        raise InputError("--name belongs to grid, search and best; a study is named after its file")
    else:
        requests = _study_requests(reference, options)
    requests = [replace(each, study=_with_options(each.study, options)) for each in requests]
    for request in requests:
        check_study(request.study, request.rows)
    check_options([row for each in requests for row in each.rows], options, requests[0].space)
    return requests


def requests_for_methods(methods: Sequence[str], options: Options) -> list[Request]:
    """Return a grid of the first method, with the others added."""
    parts = split_method(methods[0]) if methods else []
    return requests_for("grid", parts[:1], parts[1:], replace(options, add=methods[1:]))


def _with_options(study: Study, options: Options) -> Study:
    """Return the study with the outputs and the choices that the options replace or add."""
    metrics = [match_metric(name) for name in options.metrics]
    changes = {
        "metrics": metrics or study.metrics,
        "figure": with_figures(study.figure, options.figures),
        "select_on": options.select_on or study.select_on,
        "tuned_from": options.tuned_from or study.tuned_from,
    }
    changed = study.model_copy(update=changes)
    return changed.with_own_metrics(lambda name: anchored(name, Path.cwd()))


def _study_requests(reference: str, options: Options) -> list[Request]:
    path = study_file(reference)
    if path.stem.lower() in names.RESERVED:
        raise InputError(f"a results folder uses the name {path.stem!r} itself; rename {path}")
    study = read_study(path)
    requests = [each for name in study.include for each in _study_requests(name, options)]
    if study.methods or study.figure:
        command = shlex.quote(path.name if reference.lower().endswith(".toml") else path.stem)
        requests.append(Request(path.stem, command, study, rows_of(study, options), options))
    return requests


def _grid_request(
    name: str, encoders: Sequence[str], losses: Sequence[str], options: Options
) -> Request:
    """Pair every encoder with every loss. A model that takes no gradient steps gets one row."""
    if not encoders:
        raise InputError(f"{name} needs --encoders, as in {name} --encoders MF --losses BPR,RCL")
    if options.name is not None:
        check_folder_name(options.name)
    for loss in losses:
        find_loss(loss)
    methods = []
    for encoder in encoders:
        trains = issubclass(find_encoder(encoder).cls, TrainableModel)
        if trains and not losses:
            raise InputError(f"{encoder} needs --losses, as in --losses BPR,RCL")
        methods += [f"{encoder}+{loss}" for loss in losses] if trains else [encoder]
    study = Study(
        title="The best settings found" if name == "search" else "Encoders and losses",
        methods=[MethodEntry(method=method) for method in methods],
        # A search is one search, so its winner may be tested only on the split that it saw.
        settings=[SettingsRule(values={"data.split_seed": 0})] if name == "search" else [],
    )
    words = [name]
    for flag, parts in [("--encoders", encoders), ("--losses", losses)]:
        if parts:
            words += [flag, ",".join(Path(part).name for part in parts)]
    return Request(name, shlex.join(words), study, rows_of(study, options), options)


def check_folder_name(name: str) -> None:
    """Refuse a `--name` that cannot be a study's folder."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"--name {name!r}: use up to 100 letters, digits, '_', '-' and '.'")
    if name.lower() in (*names.RESERVED, *study_names()):
        raise InputError(f"--name {name}: recstudy uses that folder itself; choose another name")
