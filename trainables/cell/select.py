"""The select stage: choose the epoch on validation data. It is never handed test data."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from trainables import evaluation
from trainables.data import Interactions, SelectionData, Task
from trainables.diagnostics.in_batch import measure_batches
from trainables.diagnostics.spread import measure_spread
from trainables.encoders import VectorModel
from trainables.host.device import CPU
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.training import sampling, trainer
from trainables.training.trainer import OnEpoch, Stage, Trainer


def training_identity(method: Method, seed: int, task: Task) -> dict[str, Any]:
    """All but the data that decides a stage's numbers."""
    identity = method.identity()
    identity["code"]["evaluator"] = evaluation.REVISIONS[task]
    if method.loss is not None:
        identity["code"] |= {"trainer": trainer.REVISION, "sampler": sampling.REVISION}
    return identity | {"seed": seed, "metrics": list(evaluation.METRICS[task])}


@dataclass(frozen=True)
class Selection:
    """A search trial, and the first stage of a cell. Whichever comes first trains it."""

    method: Method
    seed: int
    task: Task
    data_hash: str

    @cached_property
    def key(self) -> str:
        return content_key(
            training_identity(self.method, self.seed, self.task) | {"data": self.data_hash}
        )

    def folder(self, results: Path) -> Folder:
        return Folder.of_selection(results, self.key)


def run_selection(
    selection: Selection,
    data: SelectionData,
    results: Path,
    device: torch.device = CPU,
    on_epoch: OnEpoch = lambda history: None,
) -> dict[str, Any]:
    if data.fingerprint != selection.data_hash:
        raise ValueError("this is not the data that the select stage was defined on")
    folder = selection.folder(results)
    with folder.locked(), tuned_for_training():
        if not folder.finished:
            forget_peak_memory()
            training = Trainer(
                selection.method,
                data.train,
                selection.seed,
                Stage.SELECT,
                device,
                folder.checkpoint,
            )
            choice = training.train_until_best(data.validation, on_epoch)
            model = training.model.eval()
            learned = model.describe()
            with torch.no_grad():
                vectors = model.item_vectors()
            if vectors is not None:
                learned["spread"] = measure_spread(vectors)
            if not isinstance(data.validation, Interactions):
                training.save_weights(folder.weights)  # labelled data has no retraining
            elif isinstance(model, VectorModel):
                learned["in_batch"] = measure_batches(
                    model, data.train, data.validation, training.settings, device
                )
            cost = {"wall_seconds": training.seconds(), "peak_memory_mb": peak_memory_mb()}
            folder.finish(asdict(choice) | {"learned": learned} | cost)
        return folder.result()
