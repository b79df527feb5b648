"""Measurements of a trained model that only figures use. Search trials skip them."""

from typing import Any

import torch

from trainables.data import HeldOut, Interactions
from trainables.diagnostics.in_batch import measure_batches
from trainables.diagnostics.spread import measure_spread
from trainables.encoders.base import VectorModel
from trainables.host.runtime import seed_everything
from trainables.training.trainer import Trainer


@torch.no_grad()
def measure_for_figures(trainer: Trainer, held_out: HeldOut) -> dict[str, Any]:
    """Return each measurement that suits the trainer's model. `held_out` chose its epoch."""
    seed_everything(0)  # so that a model that was loaded draws what one just trained would
    model, measured = trainer.model.eval(), {}
    vectors = model.item_vectors()
    if vectors is not None:
        measured["spread"] = measure_spread(vectors)
    if isinstance(model, VectorModel) and isinstance(held_out, Interactions):
        measured["in_batch"] = measure_batches(
            model, trainer.data, held_out, trainer.settings, trainer.device
        )
    return measured
