"""A cell: one method on one split of one dataset with one seed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

import torch

from trainables.cell.select import Selection, run_selection, training_identity
from trainables.data import LabelledRows, Split, Task
from trainables.evaluation import CUTOFFS, labelled, ranking
from trainables.host.device import CPU
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.host.runtime import provenance, tuned_for_training
from trainables.method import Method
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.training.trainer import Epoch, Stage, Trainer

Protocol = Literal["validation", "validation-only", "paper"]


@dataclass(frozen=True)
class Cell:
    method: Method
    seed: int
    protocol: Protocol
    task: Task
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
        hashes = data.fingerprint, split.selection.fingerprint
        return cls(method, seed, protocol, split.selection.task, *hashes, **display)

    @cached_property
    def identity(self) -> dict[str, Any]:
        identity = training_identity(self.method, self.seed, self.task)
        return identity | {"protocol": self.protocol, "data": self.data_hash}

    @cached_property
    def key(self) -> str:
        return content_key(self.identity)

    @property
    def selection(self) -> Selection:
        return Selection(self.method, self.seed, self.task, self.selection_hash)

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
        forget_peak_memory()
        if self.cell.protocol != "paper":
            self._select()
        if self.cell.protocol != "validation-only" or self.cell.task == "labelled":
            with tuned_for_training():
                self._final()
        peak = max(peak_memory_mb(), self.record.get("peak_memory_mb", 0))
        ending = {"peak_memory_mb": peak, "finished": round(time.time(), 3)}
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
        self.record |= {
            name: chosen[name] for name in ("history", "best_epoch", "capped", "peak_memory_mb")
        }
        self.record |= {"validation": chosen["metrics"], "learned": chosen["learned"]}
        self.record["timings"]["select_seconds"] = chosen["wall_seconds"]

    def _final(self) -> None:
        cell, split, record = self.cell, self.split, self.record
        validation, retrains = split.selection.validation, cell.task == "ranking"
        # A model that is not retrained must draw the same triples as its select stage did.
        stage = Stage.FINAL if retrains or cell.protocol == "paper" else Stage.SELECT
        trainer = Trainer(
            cell.method, split.all_training, cell.seed, stage, self.device, self.folder.checkpoint
        )
        on_epoch = partial(self._progress, Stage.FINAL)
        if cell.protocol == "paper":
            choice, validation = trainer.train_until_best(split.test, on_epoch), split.test
            record |= {"best_epoch": choice.best_epoch, "capped": choice.capped}
        elif retrains:
            trainer.train(record["best_epoch"], on_epoch)
        else:
            trainer.load_weights(cell.selection.folder(self.results).weights)

        part = "validation" if cell.protocol == "validation-only" else "test"
        held_out = validation if cell.protocol == "validation-only" else split.test
        relevant = held_out.positives if isinstance(held_out, LabelledRows) else held_out
        seen, length = trainer.data.interactions, max(CUTOFFS[cell.task])
        lists = ranking.Lists.of(trainer.model, seen, relevant, self.device, length)
        if isinstance(held_out, LabelledRows) and isinstance(validation, LabelledRows):
            record[part] = labelled.evaluate(
                trainer.model, lists, validation, held_out, self.device
            )
        else:
            record[part] = lists.metrics()
        record["reach"] = lists.reach()
        record["final_history"] = trainer.history
        record["learned"] |= trainer.model.describe()
        trainer.save_weights(self.folder.weights)
        record["timings"]["final_seconds"] = trainer.seconds()
