"""Adds another results folder's finished cells to this one."""

import shutil
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from study.display.console import messages
from study.results.folder import Results
from trainables.cell import Protocol
from trainables.errors import InputError, NewerFormat
from trainables.storage.files import content_key, read_json, replacing
from trainables.storage.folder import Folder
from trainables.training.trainer import is_whole

_IDENTITY = ("code", "settings", "seed", "metrics", "protocol", "data")
_Scores = dict[str, Annotated[float, Field(ge=0, le=1)]]


class _Epoch(BaseModel):
    epoch: int
    seconds: FiniteFloat
    timestamp: FiniteFloat
    loss: FiniteFloat
    metrics: _Scores = {}


class _Hardware(BaseModel):
    device: str
    cpu: str
    threads: int


class _Result(BaseModel, strict=True):
    """What the mirror and the reports read."""

    key: str
    method: str
    label: str
    dataset: str
    synthetic: bool
    settings: dict[str, Any]
    seed: int
    metrics: list[str]
    protocol: Protocol
    started: FiniteFloat
    finished: FiniteFloat
    history: list[_Epoch]
    final_history: list[_Epoch]
    validation: _Scores
    test: _Scores
    best_epoch: int
    capped: bool
    learned: dict[str, Any]
    timings: dict[str, FiniteFloat]
    git_commit: str | None
    peak_memory_mb: int
    hardware: _Hardware
    reach: _Scores = {}


def check_source(source: Results) -> tuple[list[Folder], list[str]]:
    """Its sound finished cells, and what is wrong with each of the others."""
    faults = {folder: _fault(folder) for folder in source.cell_folders() if folder.finished}
    if not faults:
        raise InputError(f"{source.root} holds no finished cell")
    sound = [folder for folder, fault in faults.items() if not fault]
    return sound, [f"{folder.path.name}: {fault}" for folder, fault in faults.items() if fault]


def _fault(folder: Folder) -> str | None:
    try:
        content = folder.result()
        result = _Result.model_validate(content)
    except NewerFormat:
        raise
    except InputError:
        return "result.json is damaged"
    except ValidationError as error:
        first = error.errors()[0]
        return f"result.json, {'.'.join(map(str, first['loc']))}: {first['msg']}"
    key = content_key({name: content.get(name) for name in _IDENTITY})
    if not key == result.key == folder.path.name:
        return "its settings do not give its key"
    scores = result.validation if result.protocol == "validation-only" else result.test
    if scores.keys() != set(result.metrics):
        return "some of its scores are missing"
    if folder.weights.exists() and not is_whole(folder.weights):
        return "weights.pt is damaged"
    return None


def import_cells(cells: list[Folder], source: Results, target: Results) -> None:
    """What is finished here is never replaced. Searches come too, since they name the winners."""
    new = [cell for cell in cells if not Folder.of_cell(target.root, cell.path.name).finished]
    for cell in new:
        folder = Folder.of_cell(target.root, cell.path.name)
        with folder.locked():
            _copy([cell.weights, cell.result_file], folder.path)
            folder.clear()
    for summary in source.search_files():
        read_json(summary)
        theirs = summary.with_name("journal.log")
        ours = target.root / theirs.relative_to(source.root)
        journal = theirs.read_bytes() if theirs.exists() else b""
        if not ours.exists() or journal.startswith(ours.read_bytes()):
            _copy([theirs, summary], ours.parent)
        elif not ours.read_bytes().startswith(journal):
            messages.print(f"search {ours.parent.name} went another way here, and stays as it is")
    messages.print(f"{len(new)} cells imported, {len(cells) - len(new)} were here already")


def _copy(files: list[Path], folder: Path) -> None:
    """In order, since the last file marks the folder as whole."""
    for file in filter(Path.exists, files):
        with file.open("rb") as source, replacing(folder / file.name) as target:
            shutil.copyfileobj(source, target)
