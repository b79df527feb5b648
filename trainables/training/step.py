"""Training by gradient steps: the objective, its penalties, the optimiser and its learning rate."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables import kernels
from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.kernels.rows import weighted_squares
from trainables.losses import Loss
from trainables.settings import TrainSettings
from trainables.training.sampling import sampler_for

_LARGE_BATCH = 16
"""With more than one pair for this many nodes, a pass over the table costs less than a gather."""


class GradientLearner:
    """Trains a model and its loss together, one epoch at a time."""

    def __init__(
        self,
        model: Any,
        loss: Loss,
        settings: TrainSettings,
        data: TrainingData,
        device: torch.device,
    ) -> None:
        self.model, self.loss, self.settings, self.device = model, loss, settings, device
        self.sampler = sampler_for(loss.spec, data, settings)
        self.optimiser = _optimiser(model, loss, settings)

    @property
    def steps(self) -> int:
        """The number of steps in an epoch."""
        return self.sampler.steps

    @property
    def optimisers(self) -> list[torch.optim.Optimizer]:
        """Every optimiser whose state a checkpoint must hold."""
        return [self.optimiser, *self.model.optimisers]

    def train_epoch(self, epochs_done: int, rng: np.random.Generator) -> dict[str, float]:
        """Take one epoch's steps. Return the mean objective as `loss`, and each extra term's."""
        self.model.start_epoch()
        totals: dict[str, Any] = {}
        rates = self.settings.lr, self.settings.layer_lr
        for step, batch in enumerate(self.sampler.epoch(rng, self.device)):
            share = _share_of_rate(self.settings, epochs_done + step / self.steps)
            for group, rate in zip(self.optimiser.param_groups, rates, strict=False):
                group["lr"] = rate * share
            for name, value in self.step(batch).items():
                totals[name] = totals.get(name, 0) + value
        return {name: float(total) / self.steps for name, total in totals.items()}

    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Update the parameters once, and return `terms` as they were before the update."""
        self.optimiser.zero_grad()
        terms = self.terms(batch)
        terms["loss"].backward()
        if self.settings.penalty == "batch" and self.settings.l2:  # the model may not use its table
            self.model.table.grad = self.model.table.grad.to_dense()
        self.optimiser.step()
        return {name: value.detach() for name, value in terms.items()}

    def objective(self, batch: Batch) -> Tensor:
        """Return the number that a step lowers."""
        return self.terms(batch)["loss"]

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        """Return the whole objective as `loss`, and the model's extra terms by their names."""
        output = self.model(batch)
        extra = dict(getattr(output, "terms", {}))
        if isinstance(own := self.model.own_loss(batch), Tensor):
            extra["own_loss"] = own
        total = sum(extra.values(), self.loss.of_batch(output, batch))
        if self.settings.penalty != "decay" and self.settings.l2:
            total = total + self.settings.l2 * self._penalty(output, batch)
        return extra | {"loss": total}

    def _penalty(self, output: Any, batch: Batch) -> Tensor:
        """Return the regularisation of the batch's final vectors, or of its rows of the table."""
        if self.settings.penalty == "output":
            return _half_squared_norm(output, batch)
        table = self.model.table
        if len(batch.users) * _LARGE_BATCH > len(table):
            return weighted_squares(table, _penalty_weights(batch, self.model.n_users, table))
        # A sparse gradient joins the model's own without a second table of zeros.
        rows = partial(self.model.table_rows, sparse=kernels.compiled(table))
        return _half_squared_norm(batch.look_up(rows), batch)


def _optimiser(model: nn.Module, loss: Loss, settings: TrainSettings) -> torch.optim.Optimizer:
    """Return an optimiser with one group of parameters for `lr`, and perhaps one for `layer_lr`."""
    parameters = [each for each in nn.ModuleList([model, loss]).parameters() if each.requires_grad]
    layers = _weight_matrices(model) if settings.layer_lr else set()
    groups = [{"params": [each for each in parameters if each not in layers]}]
    if layers:
        groups.append({"params": [each for each in parameters if each in layers]})
    decay = settings.l2 if settings.penalty == "decay" else 0.0
    if settings.optimiser == "adagrad":
        return torch.optim.Adagrad(
            groups, settings.lr, weight_decay=decay, initial_accumulator_value=settings.accumulator
        )
    betas = settings.beta1, settings.beta2
    return torch.optim.Adam(groups, settings.lr, betas, weight_decay=decay, fused=True)


def _weight_matrices(model: nn.Module) -> set[nn.Parameter]:
    """Return the parameters of the model's dense layers, with their biases, but no embeddings."""
    tables = {getattr(model, "table", None)}
    tables |= {each.weight for each in model.modules() if isinstance(each, nn.Embedding)}
    biases = {each.bias for each in model.modules() if isinstance(each, nn.Linear)}
    dense = {each for each in model.parameters() if each.ndim > 1 or each in biases}
    return dense - tables


def _share_of_rate(settings: TrainSettings, epochs_done: float) -> float:
    if settings.schedule == "constant":
        return 1.0
    return min(1.0, 2 * (1 - epochs_done / settings.epochs))


def _half_squared_norm(vectors: BatchVectors, batch: Batch) -> Tensor:
    """Return the mean over pairs of half the squares of its user, item and average negative."""
    total = vectors.users.square().sum() + vectors.items.square().sum()
    if batch.negatives.numel():
        total = total + batch.per_pair(vectors.negatives.square().sum(2).mean(1)).sum()
    return total / (2 * len(batch.users))


def _penalty_weights(batch: Batch, n_users: int, table: Tensor) -> Tensor:
    """Return the weight that `_half_squared_norm` gives to each row of the table."""
    pairs, (groups, size) = len(batch.users), batch.negatives.shape
    weights = table.new_zeros(len(table))
    for nodes in (batch.users, batch.items + n_users):
        weights.index_add_(0, nodes, table.new_ones(len(nodes)))
    if batch.negatives.numel():
        pairs_of_group = (pairs - size * torch.arange(groups, device=table.device)).clamp(max=size)
        shares = (pairs_of_group / size).to(table.dtype).repeat_interleave(size)
        weights.index_add_(0, batch.negatives.flatten() + n_users, shares)
    return weights / (2 * pairs)
