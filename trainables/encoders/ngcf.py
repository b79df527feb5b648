import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import Encoder
from trainables.encoders.graph import mean_graph


class _Layer(nn.Module):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.of_neighbours, self.of_product = nn.Linear(dim, dim), nn.Linear(dim, dim)
        for linear in (self.of_neighbours, self.of_product):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
        self.dropout = dropout

    def forward(self, own: Tensor, neighbours: Tensor) -> Tensor:
        summed = F.leaky_relu_(self.of_neighbours(neighbours), 0.2)
        gated = F.leaky_relu_(self.of_product(neighbours * own), 0.2)
        return F.dropout(summed + gated, self.dropout, self.training)


class NGCF(Encoder):
    """Propagation with learned maps, all depths side by side (Wang et al., 2019)."""

    class Config(Encoder.Config):
        layers: int = Field(3, ge=1, le=16)
        """Propagation steps."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """The share of each layer's output that is dropped."""
        init_std: PositiveFloat = 0.01
        """The table starts from a normal distribution with this standard deviation."""

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graph = mean_graph(data.interactions)
        self.layers = nn.ModuleList(
            _Layer(config.dim, config.dropout) for _ in range(config.layers)
        )

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.embed_nodes(users, items, self._side_by_side)

    def _side_by_side(self, nodes: Tensor) -> Tensor:
        *inner, last = self.layers
        state: Tensor = self.table
        depths = []
        for layer in inner:
            depths.append(F.embedding(nodes, state))
            state = layer(state, self.graph @ state)
        own, neighbours = self.graph.propagate(state, 1, nodes)
        depths += [own, last(own, neighbours)]
        return torch.cat([depths[0], *map(F.normalize, depths[1:])], dim=1)
