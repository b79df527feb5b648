"""A cell: one method on one split of one dataset with one seed."""

import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import torch

from trainables.cell import final
from trainables.cell.key import cell_identity
from trainables.cell.select import OnStageEpoch, Selection, ignore_epoch
from trainables.data import Split, Task
from trainables.host.device import CPU
from trainables.host.memory import forget_peak_memory, peak_device_memory_mb, peak_memory_mb
from trainables.host.provenance import provenance
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.metrics import match_selection_metric
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.storage.records import (
    CellProgress,
    CellResult,
    Epoch,
    EvaluationProtocol,
    SelectionResult,
)
from trainables.training.trainer import Stage, Trainer


@dataclass(frozen=True)
class Cell:
    """One training run, named by a key that hashes all that decides its numbers."""

    method: Method
    seed: int
    protocol: EvaluationProtocol
    task: Task
    data_hash: str
    selection_hash: str
    select_on: str
    """The metric that chooses the epoch."""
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
        protocol: EvaluationProtocol | str = EvaluationProtocol.VALIDATION,
        select_on: str | None = None,
        **display: Any,
    ) -> Self:
        """Return the cell that trains `method` on `split`."""
        protocol, selection = EvaluationProtocol(protocol), split.selection
        data = split if protocol.scored_part == "test" else selection
        hashes = data.fingerprint, selection.fingerprint
        metric = match_selection_metric(select_on, selection.task)
        return cls(method, seed, protocol, selection.task, *hashes, metric, **display)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What the key hashes."""
        return cell_identity(
            self.method, self.seed, self.task, self.select_on, self.protocol, self.data_hash
        )

    @cached_property
    def key(self) -> str:
        """The name of the cell's folder."""
        return content_key(self.identity)

    @property
    def selection(self) -> Selection:
        """The select stage, which a search trial with the same settings shares."""
        return Selection(self.method, self.seed, self.task, self.selection_hash, self.select_on)

    def folder(self, results: Path) -> Folder:
        """Return this cell's folder within a results folder."""
        return Folder.of_cell(results, self.key)

    def first_record(self) -> CellProgress:
        """Return the cell's progress before any training."""
        return CellProgress(
            key=self.key,
            method=self.method.name,
            label=self.label or self.method.name,
            dataset=self.dataset,
            synthetic=self.synthetic,
            **self.identity,
            started=round(time.time(), 3),
            history=[],
            final_history=[],
        )

    def run(
        self,
        data: Split,
        results: Path,
        device: torch.device = CPU,
        on_epoch: OnStageEpoch = ignore_epoch,
    ) -> CellResult:
        """Do what is left of the cell, and return its result."""
        if Cell.of(self.method, data, self.seed, self.protocol, self.select_on).key != self.key:
            raise ValueError("this code or this data is not what the cell's key was computed from")
        folder = self.folder(results)
        with folder.locked():
            if not folder.finished:
                folder.error_file.unlink(missing_ok=True)
                folder.finish(_Run(self, data, results, device, on_epoch).result())
            return folder.cell_result()


def run_cell(
    cell: Cell,
    split: Split,
    results: Path | str,
    device: torch.device = CPU,
    on_epoch: OnStageEpoch = ignore_epoch,
) -> dict[str, Any]:
    """Do what is left of a cell, and return its `result.json` as plain values."""
    cell.run(split, Path(results), device, on_epoch)
    return cell.folder(Path(results)).result()


class _Run:
    """One attempt at a cell: its select stage, its ending, and the record of both."""

    def __init__(
        self, cell: Cell, split: Split, results: Path, device: torch.device, on_epoch: OnStageEpoch
    ) -> None:
        self.cell, self.split, self.results, self.device = cell, split, results, device
        self.on_epoch = on_epoch
        self.folder = cell.folder(results)
        self.progress = cell.first_record()

    def result(self) -> CellResult:
        self.folder.record_progress(self.progress)
        forget_peak_memory()
        selected = None
        if self.cell.protocol.chooses_on == "validation":
            selected = self.cell.selection.run(
                self.split.selection, self.results, self.device, self._after_epoch, inspect=True
            )
            self.progress = self.progress.replace(history=selected.history)
        with tuned_for_training():
            ending = self._end(selected)
        return self._record(selected, ending)

    def _end(self, selected: SelectionResult | None) -> final.Ending | None:
        cell, split = self.cell, self.split
        on_epoch = partial(self._after_epoch, Stage.FINAL)
        tests = cell.protocol.scored_part == "test"
        if selected is None:
            return final.choose_on_test(self._fresh_trainer(), split, cell.select_on, on_epoch)
        if cell.task == "labelled":
            trained = cell.selection.best_model(split.selection, self.results, self.device)
            validation = split.selection.validation
            scored = split.test if tests else validation
            return final.test_selected(trained, selected, validation, scored)
        if tests:
            return final.retrain_and_test(self._fresh_trainer(selected), selected, split, on_epoch)
        # The select stage has scored the validation pairs already.
        self.folder.record_lists(cell.selection.lists(split.selection, self.results, self.device))
        return None

    def _fresh_trainer(self, selected: SelectionResult | None = None) -> Trainer:
        method = self.cell.method.with_settings(selected.chosen if selected else {})
        seed, data = self.cell.seed, self.split.all_training
        return Trainer(method, data, seed, Stage.FINAL, self.device, self.folder.checkpoint)

    def _after_epoch(self, stage: Stage, history: list[Epoch]) -> None:
        field = "history" if stage == Stage.SELECT else "final_history"
        self.progress = CellProgress(**dict(self.progress) | {field: history})
        self.folder.record_progress(self.progress)
        self.on_epoch(stage, history)

    def _record(self, selected: SelectionResult | None, ending: final.Ending | None) -> CellResult:
        """Save the ranks, lists and weights, and return the result. The ending comes last."""
        fields: dict[str, Any] = dict(self.progress)
        fields |= {"validation": {}, "test": {}, "learned": {}, "timings": {}}
        ranks = {}
        if selected:
            fields |= selected.model_dump(include={"best_epoch", "capped", "learned", "reach"})
            fields |= {"chosen": selected.chosen} if selected.chosen else {}
            fields["validation"] = selected.metrics
            fields["timings"]["select_seconds"] = selected.wall_seconds
            ranks = self.cell.selection.folder(self.results).ranks()
        if ending:
            trainer, part = ending.trainer, self.cell.protocol.scored_part
            fields |= {"best_epoch": ending.best_epoch, "capped": ending.capped}
            fields |= {part: ending.evaluation.metrics, "reach": ending.evaluation.reach}
            if selected is None or self.cell.task == "ranking":
                fields["final_history"] = trainer.history
            fields["learned"] |= ending.measured | trainer.model.describe()
            ranks[part] = ending.evaluation.ranks
            self.folder.record_lists(ending.evaluation.lists)
            trainer.save_weights(self.folder.weights)
            fields["timings"]["final_seconds"] = trainer.seconds()
        self.folder.record_ranks(ranks)
        device = self.device if self.cell.method.uses_gpu else CPU
        fields |= _peaks(selected, device) | provenance(device)
        return CellResult(**fields, finished=round(time.time(), 3))


def _peaks(selected: SelectionResult | None, device: torch.device) -> dict[str, int | None]:
    """Return the cell's peaks of memory, counting a select stage that another process ran."""
    host, card = peak_memory_mb(), peak_device_memory_mb(device)
    if selected:
        host = max(host, selected.peak_memory_mb)
        if card is not None:
            card = max(card, selected.peak_device_memory_mb or 0)
    return {"peak_memory_mb": host, "peak_device_memory_mb": card}
