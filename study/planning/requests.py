"""From the words of a command to the studies that it asks for."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from search_spaces.schema.settings import Block
from search_spaces.schema.space import is_own_space, read_space
from search_spaces.schema.study import MethodEntry, Study, read_study, split_method, study_file
from study.planning.options import Options
from study.planning.plan import Request
from study.planning.rows import SPLIT_SEED, keys_of, ranges_for, rows_of
from study.results.folder import RESERVED_NAMES
from trainables.encoders import TrainableModel
from trainables.errors import InputError, match_name
from trainables.method.registry import find_encoder, find_loss

DEFAULT_TRIALS = 40


def requests_for(
    reference: str, encoders: Sequence[str], losses: Sequence[str], options: Options
) -> list[Request]:
    name = reference.lower()
    if name == "search":
        options = replace(options, trials=options.trials or DEFAULT_TRIALS)
    if options.space and not options.trials:
        raise InputError("--space belongs to search, or to a study with --tune N")
    if name in ("grid", "search"):
        requests = [_grid_request(name, encoders, losses, options)]
    elif encoders or losses:
        raise InputError("--encoders and --losses belong to grid; a study takes --add ENCODER+LOSS")
    else:
        requests = _study_requests(reference, options)
    return _with_space(requests, options) if options.trials else requests


def requests_for_methods(methods: Sequence[str], options: Options) -> list[Request]:
    """A grid of the first, with the others added."""
    parts = split_method(methods[0]) if methods else []
    return requests_for("grid", parts[:1], parts[1:], replace(options, add=methods[1:]))


def _with_space(requests: list[Request], options: Options) -> list[Request]:
    reference = options.space or "default"
    space, rows = read_space(reference), [row for request in requests for row in request.rows]
    if is_own_space(reference):  # a built-in space is for every method, so it may name more
        for key in space:
            match_name(f"key in {reference}:", key, keys_of(rows))
    if not any(ranges_for(row, row.method, space, options) for row in rows):
        raise InputError("there is nothing to search: no method has an open key of the space")
    return [replace(request, space=space) for request in requests]


def _study_requests(reference: str, options: Options) -> list[Request]:
    path = study_file(reference)
    if path.stem.lower() in RESERVED_NAMES:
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
    """Every pair. A model that takes no gradient steps gets one row."""
    if not encoders:
        raise InputError(f"{name} needs --encoders, as in {name} --encoders MF --losses BPR,RCL")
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
        settings=[Block(values={SPLIT_SEED: 0})] if name == "search" else [],
    )
    words = [name]
    for flag, names in [("--encoders", encoders), ("--losses", losses)]:
        words += [flag, ",".join(Path(part).name for part in names)] if names else []
    return Request(name, shlex.join(words), study, rows_of(study, options), options)
