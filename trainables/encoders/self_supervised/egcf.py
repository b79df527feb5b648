from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.encoders.self_supervised.base import ContrastInBatch, sum_of
from trainables.kernels.contrastive import info_nce


class EGCF(ContrastInBatch):
    """Propagation through tanh from the items' vectors alone (Zhang et al., 2024).

    The users' rows of the table are zero and are never read, so no penalty or step moves them.
    """

    class Config(ContrastInBatch.Config):
        tau: float = Field(0.1, ge=1e-3)
        """The temperature of the encoder's contrastive term."""

    dip_epochs = 25

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.table.data[: self.n_users] = 0

    def encode(self, nodes: Tensor) -> Tensor:
        users = (self.graph @ self.table)[: self.n_users].tanh()
        start = torch.cat([users, self.table[self.n_users :]])
        layers = [lambda own, neighbours: neighbours.tanh()] * self.config.layers
        return sum_of(self.graph.propagate_through(start, layers, nodes)[1:])

    def forward(self, batch: Batch) -> BatchVectors:
        config, output = self.config, super().forward(batch)
        views = [(output.users, output.users), (output.items, output.items)]
        if batch.labels is None and len(batch.negatives):  # the rows are positive pairs
            views.append((output.users, output.items))
        contrast = sum_of([info_nce(*pair, config.tau, config.contrast_pairs) for pair in views])
        return replace(output, terms={"contrast": config.weight * contrast})
