"""What a command asks for, beyond the study itself."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from search_spaces.schema.settings import Recipe
from search_spaces.schema.study import split_method
from trainables.data import Task
from trainables.errors import InputError, match_name
from trainables.storage.records import EvaluationProtocol

_PROTOCOL_FLAGS = {"paper": ["--protocol", "paper"], "validation-only": ["--validation-only"]}


@dataclass(frozen=True)
class Options:
    """What to train."""

    datasets: Sequence[str] = ("demo",)
    only: Sequence[str] = ()
    add: Sequence[str] = ()
    seeds: int = 3
    settings: Mapping[str, Any] = field(default_factory=dict)
    protocol: EvaluationProtocol = EvaluationProtocol.VALIDATION
    sweep: Mapping[str, list[Any]] = field(default_factory=dict)
    task: Task | None = None
    trials: int = 0
    space: str | None = None
    against: str | None = None
    recipe: Recipe | None = None
    name: str | None = None
    columns: str | None = None
    metrics: Sequence[str] = ()
    figures: Sequence[str] = ()
    select_on: str | None = None
    tuned_from: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= 10_000:
            raise InputError(f"--seeds must be from 1 to 10000, not {self.seeds}")
        if not 0 <= self.trials <= 10_000:
            raise InputError(f"the number of trials must be from 1 to 10000, not {self.trials}")
        if self.trials and self.protocol is EvaluationProtocol.PAPER:
            raise InputError("a search never sees test data, so it refuses --protocol paper")
        if not self.datasets:
            raise InputError("--datasets names no dataset")

    def flags(self, dataset: str) -> str:
        """Return the options that make one dataset's plan again, on any machine."""
        words = ["--datasets", dataset, "--seeds", str(self.seeds)]
        for name in self.add:
            words += ["--add", "+".join(Path(part).name for part in split_method(name))]
        for key, value in self.settings.items():
            words += ["--set", f"{key}={value}"]
        for key, values in self.sweep.items():
            words += ["--sweep", f"{key}={','.join(map(str, values))}"]
        given = {
            "--columns": self.columns,
            "--task": self.task,
            "--tune": self.trials,
            "--space": self.space and Path(self.space).name,
            "--against": self.against,
            "--recipe": self.recipe,
            "--name": self.name,
            "--metrics": ",".join(Path(metric).name for metric in self.metrics),
            "--figures": ",".join(self.figures),
            "--select-on": self.select_on,
            "--tuned-from": self.tuned_from,
        }
        for flag, value in given.items():
            if value:
                words += [flag, str(value)]
        return shlex.join(words + _PROTOCOL_FLAGS.get(self.protocol, []))


def split_names(lists: Iterable[str] | None) -> list[str]:
    """Return the distinct names of an option that may be repeated or hold commas."""
    outside_brackets = r",(?![^()]*\))"  # a swept row is called `MF-RCL (tau=1, gamma=3)`
    names = (name.strip() for text in lists or () for name in re.split(outside_brackets, text))
    return list(dict.fromkeys(filter(None, names)))


def parse_settings(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Read the `KEY=VALUE` words of `--set`."""
    return {key: _value(text) for key, text in _assigned("--set", assignments)}


def parse_sweep(assignments: Iterable[str] | None) -> dict[str, list[Any]]:
    """Read the `KEY=A,B` words of `--sweep`."""
    pairs = _assigned("--sweep", assignments)
    return {key: [_value(word) for word in split_names([text])] for key, text in pairs}


def _assigned(flag: str, assignments: Iterable[str] | None) -> Iterator[tuple[str, str]]:
    for assignment in assignments or ():
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text.strip(", ")):
            raise InputError(f"{flag} {assignment!r}: expected KEY=VALUE, as in loss.tau=0.1")
        yield key.lower(), text


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def parse_protocol(name: str, validation_only: bool) -> EvaluationProtocol:
    """Join `--protocol` and `--validation-only`."""
    if name.lower() not in ("validation", "paper"):
        raise InputError(f"unknown protocol {name!r}; choose from validation, paper")
    if name.lower() == "paper" and validation_only:
        raise InputError("--protocol paper scores test data, which --validation-only forbids")
    return EvaluationProtocol("validation-only" if validation_only else name.lower())


def parse_task(name: str | None) -> Task | None:
    """Read `--task`."""
    return cast(Task, match_name("task", name, get_args(Task))) if name else None


def parse_recipe(name: str | None) -> Recipe | None:
    """Read `--recipe`."""
    return cast(Recipe, match_name("recipe", name, get_args(Recipe))) if name else None
