from dataclasses import replace
from itertools import cycle, islice

import torch
from pydantic import Field
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.encoders.self_supervised.base import ContrastInBatch, sum_of
from trainables.kernels.contrastive import info_nce
from trainables.kernels.spectrum import NormalisedMatrix


class EGCF(ContrastInBatch):
    """Propagation through tanh from the items' vectors alone (Zhang et al., 2024).

    The users' rows of the table are zero and are never read, so no penalty or step moves them.
    """

    class Config(ContrastInBatch.Config):
        tau: float = Field(0.1, ge=1e-3)
        """The temperature of the encoder's contrastive term."""
        negative_weight: float = Field(1, ge=1)
        """Each negative counts this often: 8 lets runs of 256 pairs stand for a batch of 2,048."""

        def inert(self) -> set[str]:
            return super().inert() | ({"negative_weight"} if self.negative_weight == 1 else set())

    dip_epochs = 25

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.table.data[: self.n_users] = 0
        self.matrix = NormalisedMatrix(data.interactions)

    def encode(self, nodes: Tensor) -> Tensor:
        # The users start from the items, so each layer repeats one side of the layer before. The
        # sides form one chain, and layer k is its links k and k + 1.
        chain = [self.table[self.n_users :]]
        steps = cycle([self.matrix.tanh_to_users, self.matrix.tanh_to_items])
        for step in islice(steps, self.config.layers + 1):
            chain.append(step(chain[-1]))
        first, *inner, last = chain[1:]
        links = [first, *(2 * link for link in inner), last]
        return torch.cat([sum_of(links[::2]), sum_of(links[1::2])]).index_select(0, nodes)

    def forward(self, batch: Batch) -> BatchVectors:
        config, output = self.config, super().forward(batch)
        views = [(output.users, output.users), (output.items, output.items)]
        if batch.labels is None and len(batch.negatives):  # the rows are positive pairs
            views.append((output.users, output.items))
        softmax = config.tau, config.contrast_pairs, config.negative_weight
        contrast = sum_of([info_nce(*pair, *softmax) for pair in views])
        return replace(output, terms={"contrast": config.weight * contrast})
