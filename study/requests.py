"""From the words of a command to the studies that it asks for."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from search_spaces.study import MethodEntry, Study, read_study, study_file
from study.options import Options
from study.plan import Request
from study.results import RESERVED_NAMES
from study.rows import rows_of
from trainables.encoders import TrainableModel
from trainables.errors import InputError
from trainables.registry import find_encoder, find_loss


def requests_for(
    reference: str, encoders: Sequence[str], losses: Sequence[str], options: Options
) -> list[Request]:
    if reference.lower() == "grid":
        return [_grid_request("grid", encoders, losses, options)]
    if encoders or losses:
        raise InputError("--encoders and --losses belong to grid; a study takes --add ENCODER+LOSS")
    return _study_requests(reference, options)


def _study_requests(reference: str, options: Options) -> list[Request]:
    path = study_file(reference)
    if path.stem.lower() in RESERVED_NAMES:
        raise InputError(f"a results folder uses the name {path.stem!r} itself; rename {path}")
    study = read_study(path)
    command = shlex.quote(path.name if reference.lower().endswith(".toml") else path.stem)
    return [Request(path.stem, command, study, rows_of(study, options), options)]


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
    study = Study(title="Encoders and losses", methods=[MethodEntry(method=m) for m in methods])
    words = [name]
    for flag, names in [("--encoders", encoders), ("--losses", losses)]:
        words += [flag, ",".join(Path(part).name for part in names)] if names else []
    return Request(name, shlex.join(words), study, rows_of(study, options), options)
