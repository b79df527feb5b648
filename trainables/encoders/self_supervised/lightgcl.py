import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors, Vectors
from trainables.data import TrainingData
from trainables.encoders import BatchNodes, FittedModel
from trainables.encoders.self_supervised.base import ContrastAmongAll, sum_of
from trainables.kernels.spectrum import NormalisedMatrix

_LARGEST_LOGIT = 5


class LightGCL(FittedModel, ContrastAmongAll):
    """LightGCN, contrasted with propagation over a low-rank graph (Cai et al., 2023)."""

    class Config(ContrastAmongAll.Config):
        layers: int = Field(2, ge=1, le=16)
        """Propagation steps."""
        weight: NonNegativeFloat = 0.2
        """lambda: the weight of the encoder's contrastive term."""
        rank: int = Field(5, ge=1, le=1024)
        """q: the rank of the low-rank graph, `left @ right.T`."""

    ranges = {"rank": {"low": 2, "high": 32, "log": True}}
    left: Tensor
    right: Tensor

    def fit(self, data: TrainingData, device: torch.device) -> None:
        matrix = NormalisedMatrix(data.interactions)
        self.register_buffer("right", matrix.leading_vectors(self.config.rank))
        self.register_buffer("left", matrix.to_users(self.right))

    def encode(self, nodes: Tensor) -> Tensor:
        return self.graph.layer_sum(self.table, self.table.new_ones(self.config.layers + 1), nodes)

    def forward(self, batch: Batch) -> BatchVectors:
        *inputs, last = self.graph.propagate(self.table, self.config.layers).unbind()
        fed = sum_of(inputs)
        final, (users, items) = fed + last, self.by_kind(fed)
        start = self.table_rows(batch.users, batch.items)
        view = Vectors(
            start.users + self.left[batch.users] @ (self.right.T @ items),
            start.items + self.right[batch.items] @ (self.left.T @ users),
        )
        contrast = sum_of(self.contrast_both(view, final, batch, _LARGEST_LOGIT))
        nodes = BatchNodes(self, batch)
        return nodes.output(
            final.index_select(0, nodes.ids), contrast=self.config.weight * contrast
        )
