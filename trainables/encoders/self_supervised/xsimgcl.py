from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from trainables.batch import Batch, BatchVectors
from trainables.encoders import BatchNodes
from trainables.encoders.self_supervised.base import sum_of
from trainables.encoders.self_supervised.simgcl import NoisyLightGCN


class XSimGCL(NoisyLightGCN):
    """One noisy pass of LightGCN, contrasted with one of its own layers (Yu et al., 2023)."""

    class Config(NoisyLightGCN.Config):
        weight: NonNegativeFloat = 0.2
        """lambda: the weight of the encoder's contrastive term."""
        tau: float = Field(0.15, ge=1e-3)
        """The temperature of that term."""
        noise: NonNegativeFloat = 0.2
        """epsilon: the length of the random vector that is added to a node at each layer."""
        contrast_layer: PositiveInt = 1
        """The layer that the final vectors are contrasted with."""

        @model_validator(mode="after")
        def _has_that_layer(self) -> Self:
            if self.contrast_layer > self.layers:
                raise ValueError("contrast_layer must be at most layers")
            return self

    ranges = {"layers": {"low": 2, "high": 4}}

    def forward(self, batch: Batch) -> BatchVectors:
        config, nodes = self.config, BatchNodes(self, batch)
        layers = self.noisy_layers(nodes.ids)
        final, view = sum_of(layers) / config.layers, layers[config.contrast_layer - 1]
        contrast = nodes.contrast(final, view, config.tau, config.contrast_pairs)
        return nodes.output(final, contrast=config.weight * contrast)
