"""Models that learn without a loss: once, in `fit`, or an epoch at a time, in `train_epoch`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Model


class FittedModel(Model):
    """Computes something once from the training data, and keeps it in buffers.

    Loading a saved state takes the place of fitting. It combines with any other base class, as
    in `class Mine(FittedModel, Encoder)`.
    """

    fitted: Tensor

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("fitted", torch.tensor(False))
        self.register_load_state_dict_pre_hook(FittedModel._adopt_buffers)

    @abstractmethod
    def fit(self, data: TrainingData, device: torch.device) -> None:
        """Learn from `data`, and keep every result with `self.register_buffer`.

        The model is still on the CPU, and moves to `device` afterwards.
        """

    def ensure_fitted(self, data: TrainingData, device: torch.device) -> None:
        """Call `fit`, unless the model was fitted or loaded before."""
        if self.fitted:
            return
        before = dict(vars(self)) | self._modules | self._parameters
        self.fit(data, device)
        after = dict(vars(self)) | self._modules | self._parameters
        if lost := [name for name, value in after.items() if value is not before.get(name)]:
            raise TypeError(
                f"fit sets self.{lost[0]}, which a saved model would lack; "
                "keep it with self.register_buffer, or make it in the constructor"
            )
        self.fitted.fill_(True)

    def _adopt_buffers(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """Make room for the saved buffers, whose names and shapes only `fit` knows.

        The saved tensor itself is taken, so that a large one is never in memory twice.
        """
        own = self.state_dict(prefix=prefix)
        parameters = dict(self.named_parameters(remove_duplicate=False))
        for key, saved in state.items():
            name = key.removeprefix(prefix)
            if not key.startswith(prefix) or name in parameters:
                continue
            if key not in own or own[key].shape != saved.shape:
                path, _dot, leaf = name.rpartition(".")
                self.get_submodule(path).register_buffer(leaf, saved.to(self.fitted.device))
        if self.fitted and f"{prefix}fitted" not in state:  # release 0.1 saved no result of `fit`
            buffers = (key for key in own if key.removeprefix(prefix) not in parameters)
            state.update({key: own[key] for key in buffers if key not in state})


class IterativeModel(Model):
    """Improves itself an epoch at a time with no loss, as alternating least squares does.

    The trainer stops it early, saves it and resumes it, like a model that takes gradient steps.
    """

    optimisers: Sequence[torch.optim.Optimizer] = ()
    """Any that `train_epoch` steps, so that a checkpoint holds their state."""

    @abstractmethod
    def train_epoch(self) -> float | Tensor:
        """Update the parameters or buffers once, and return the objective for the curve."""
