"""A cell: one method on one split of one dataset with one seed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import torch

from trainables.data import Split
from trainables.files import content_key
from trainables.folder import Folder
from trainables.method import Method
from trainables.runtime import peak_memory_mb, provenance, tuned_for_training
from trainables.selection import CPU, Selection, run_selection, training_identity
from trainables.trainer import Epoch, Stage, Trainer, save_tensors

Protocol = Literal["validation", "validation-only", "paper"]


@dataclass(frozen=True)
class Cell:
    method: Method
    seed: int
    protocol: Protocol
    data_hash: str
    selection_hash: str
    dataset: str = "data"
    """For display, like `label` and `synthetic`: none of them enters the key."""
    label: str = ""
    synthetic: bool = False

    @classmethod
    def of(
        cls,
        method: Method,
        split: Split,
        seed: int = 0,
        protocol: Protocol = "validation",
        **display: Any,
    ) -> Self:
        data = split.selection if protocol == "validation-only" else split
        return cls(method, seed, protocol, data.fingerprint, split.selection.fingerprint, **display)

    @cached_property
    def identity(self) -> dict[str, Any]:
        identity = training_identity(self.method, self.seed)
        return identity | {"protocol": self.protocol, "data": self.data_hash}

    @cached_property
    def key(self) -> str:
        return content_key(self.identity)

    @property
    def selection(self) -> Selection:
        return Selection(self.method, self.seed, self.selection_hash)

    def folder(self, results: Path) -> Folder:
        return Folder.of_cell(results, self.key)

    def first_record(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "method": self.method.name,
            "label": self.label or self.method.name,
            "dataset": self.dataset,
            "synthetic": self.synthetic,
            **self.identity,
            "started": round(time.time(), 3),
            "history": [],
            "final_history": [],
        }


def run_cell(
    cell: Cell,
    split: Split,
    results: Path,
    device: torch.device = CPU,
    on_epoch: Callable[[Stage, list[Epoch]], None] = lambda stage, history: None,
) -> dict[str, Any]:
    """Do what is left of a cell, and return its `result.json`."""
    if Cell.of(cell.method, split, cell.seed, cell.protocol).key != cell.key:
        raise ValueError("this code or this data is not what the cell's key was computed from")
    folder = cell.folder(Path(results))
    with folder.locked():
        if not folder.finished:
            folder.error_file.unlink(missing_ok=True)
            folder.finish(_Run(cell, split, Path(results), device, on_epoch).result())
        return folder.result()


class _Run:
    def __init__(
        self,
        cell: Cell,
        split: Split,
        results: Path,
        device: torch.device,
        on_epoch: Callable[[Stage, list[Epoch]], None],
    ) -> None:
        self.cell, self.split, self.results, self.device = cell, split, results, device
        self.on_epoch = on_epoch
        self.folder = cell.folder(results)
        self.record = cell.first_record()

    def result(self) -> dict[str, Any]:
        self.folder.record_progress(self.record)
        self.record |= {"validation": {}, "test": {}, "learned": {}, "timings": {}}
        if self.cell.protocol != "paper":
            self._select()
        if self.cell.protocol != "validation-only":
            with tuned_for_training():
                self._final()
        ending = {"peak_memory_mb": peak_memory_mb(), "finished": round(time.time(), 3)}
        return self.record | ending | provenance(self.device)

    def _progress(self, stage: Stage, history: list[Epoch]) -> None:
        self.record["history" if stage == Stage.SELECT else "final_history"] = history
        self.folder.record_progress(self.record)
        self.on_epoch(stage, history)

    def _select(self) -> None:
        chosen = run_selection(
            self.cell.selection,
            self.split.selection,
            self.results,
            self.device,
            lambda history: self._progress(Stage.SELECT, history),
        )
        self.record |= {name: chosen[name] for name in ("history", "best_epoch", "capped")}
        self.record |= {"validation": chosen["metrics"], "learned": chosen["learned"]}
        self.record["timings"]["select_seconds"] = chosen["wall_seconds"]

    def _final(self) -> None:
        started, cell, test = time.time(), self.cell, self.split.test
        data = self.split.all_training
        trainer = Trainer(
            cell.method, data, cell.seed, Stage.FINAL, self.device, self.folder.checkpoint
        )

        def on_epoch(history: list[Epoch]) -> None:
            self._progress(Stage.FINAL, history)

        if cell.protocol == "paper":
            choice = trainer.train_until_best(test, on_epoch)
            self.record |= {"best_epoch": choice.best_epoch, "capped": choice.capped}
            self.record["test"] = choice.metrics
        else:
            trainer.train(self.record["best_epoch"], on_epoch)
            self.record["test"] = trainer.score(test)
        self.record["final_history"] = trainer.history
        self.record["learned"] |= trainer.model.describe()
        self.record["timings"]["final_seconds"] = round(time.time() - started, 3)
        weights = {name: value.cpu() for name, value in trainer.model.state_dict().items()}
        save_tensors(weights, self.folder.weights)
