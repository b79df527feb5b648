"""Trains the chosen method on all of a dataset."""

from pathlib import Path

import torch

from study.datasets.ages import everything_with_ages, require_order
from study.datasets.dataset import Dataset
from study.display.console import messages
from study.results.best import Refit
from trainables.cell.key import training_identity
from trainables.data import TrainingData
from trainables.errors import Fault, describe_error
from trainables.host.runtime import tuned_for_training
from trainables.storage import names
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.training.trainer import Stage, Trainer


def refit(chosen: Refit, dataset: Dataset, results: Path, device: torch.device) -> Trainer:
    """Train, or load what an earlier call trained, and return the trainer with its model."""
    method, data = chosen.method, TrainingData(dataset.everything, dataset.graph, dataset.negatives)
    if method.needs_graph:
        dataset.require_graph(method.name)
    if method.uses_order:
        require_order(dataset, method.name)
        data = everything_with_ages(dataset)
    key = content_key([training_identity(method, 0, "ranking"), chosen.epochs, data.fingerprint])
    folder = Folder(results / names.REFITS / key)
    try:
        with folder.locked(), tuned_for_training():
            trainer = Trainer(method, data, 0, Stage.FINAL, device, folder.checkpoint)
            trainer.train(
                chosen.epochs,
                lambda done: messages.print(f"refitting: epoch {len(done)} of {chosen.epochs}"),
            )
    except (Exception, SystemExit) as error:
        cause = describe_error(error, method.plugin_files)
        raise Fault(f"{method.name} failed with {cause}") from error
    return trainer
