from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.encoders import BatchNodes
from trainables.encoders.self_supervised.base import ContrastInBatch, sum_of
from trainables.kernels.noise import signed_noise
from trainables.needs import Needs, Sizes, to_propagate


class NoisyLightGCN(ContrastInBatch):
    """The mean of LightGCN's layers without the table, and those layers under noise."""

    class Config(ContrastInBatch.Config):
        noise: NonNegativeFloat = 0.1
        """epsilon: the length of the random vector that is added to a node at each layer."""

    ranges = {"noise": {"low": 0.01, "high": 0.5, "log": True}}

    def encode(self, nodes: Tensor) -> Tensor:
        weights = self.table.new_full((self.config.layers + 1,), 1 / self.config.layers)
        weights[0] = 0
        return self.graph.layer_sum(self.table, weights, nodes)

    def noisy_layers(self, nodes: Tensor) -> tuple[Tensor, ...]:
        """Return layers 1 to L at these nodes. Each layer's noise feeds the next."""
        layers = self.graph.propagate(self.table, self.config.layers, nodes, self.perturb)
        return layers.unbind()[1:]

    def perturb(self, rows: Tensor) -> Tensor:
        """Return the noise for these rows of a layer."""
        return signed_noise(rows, self.config.noise)


class SimGCL(NoisyLightGCN):
    """LightGCN, contrasted between two passes with noise on each layer (Yu et al., 2022)."""

    class Config(NoisyLightGCN.Config):
        weight: NonNegativeFloat = 0.5
        """lambda: the weight of the encoder's contrastive term."""

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        view = to_propagate(sizes.nodes, 2 * sizes.pairs, config.dim, config.layers)
        return super().needs(config, sizes) + view  # two more passes, but forwards only

    def forward(self, batch: Batch) -> BatchVectors:
        config, nodes = self.config, BatchNodes(self, batch)
        final = self.encode(nodes.ids)
        # Noise is a constant and the layers are linear, so all three passes share one gradient.
        with torch.no_grad():
            shifts = [
                sum_of(self.noisy_layers(nodes.ids)) / config.layers - final for _ in range(2)
            ]
        first, second = (final + shift for shift in shifts)
        contrast = nodes.contrast(first, second, config.tau, config.contrast_pairs)
        return nodes.output(final, contrast=config.weight * contrast)
