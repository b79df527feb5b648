import numpy as np
from pydantic import Field
from torch import Tensor

from trainables.data import Interactions
from trainables.encoders import Graph, GraphEncoder
from trainables.kernels.unit import unit


class LightGCNPlus(GraphEncoder):
    """LightGCN with unit-length messages and free powers of the degrees (Lee et al., 2024)."""

    class Config(GraphEncoder.Config):
        layers: int = Field(2, ge=1, le=16)
        """Propagation steps."""
        alpha: float = Field(0.6, ge=-2, le=2)
        """A node's sum of messages is divided by this power of its own degree."""
        beta: float = Field(-0.1, ge=-2, le=2)
        """A message is divided by this power of its sender's degree."""
        gamma: float = Field(0.1, ge=0, le=1)
        """The weight of the table; the mean of the layers has the rest."""

    ranges = {
        "layers": {"low": 1, "high": 4},
        "alpha": {"low": 0.3, "high": 0.8},
        "beta": {"low": -0.2, "high": 0.5},
        "gamma": {"low": 0.0, "high": 0.5},
    }

    def build_graph(self, pairs: Interactions) -> Graph:
        ends = np.stack([pairs.users, pairs.items + pairs.n_users])
        receivers, senders = edges = np.hstack([ends, ends[::-1]])
        degrees = np.append(pairs.user_weights, pairs.item_weights).astype(float)
        weights = degrees[receivers] ** -self.config.alpha * degrees[senders] ** -self.config.beta
        if pairs.weights is not None:
            weights *= np.tile(pairs.weights, 2)
        return Graph(edges, weights, len(degrees))

    def encode(self, nodes: Tensor) -> Tensor:
        config = self.config
        layer: Tensor = self.table
        total = config.gamma * layer
        for _ in range(config.layers):
            layer = self.graph @ unit(layer)
            total = total.add(layer, alpha=(1 - config.gamma) / config.layers)
        return total.index_select(0, nodes)
