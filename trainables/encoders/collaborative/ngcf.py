from collections.abc import Iterable

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import Encoder
from trainables.encoders.graph import mean_graph, symmetric_graph
from trainables.kernels.activation import leaky_sum
from trainables.kernels.sparse import SparseMatrix


class Layer(nn.Module):
    def __init__(self, width_in: int, width_out: int, dropout: float) -> None:
        super().__init__()
        self.of_sum, self.of_product = (
            nn.Linear(width_in, width_out),
            nn.Linear(width_in, width_out),
        )
        for linear in (self.of_sum, self.of_product):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
        self.dropout = dropout

    def forward(self, own: Tensor, neighbours: Tensor) -> Tensor:
        """The graph's self-loops have put a node's own vector among its neighbours'."""
        return self.mix(neighbours, neighbours * own)

    def mix(self, summed: Tensor, product: Tensor) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        return leaky_sum(self.of_sum(summed), self.of_product(product), dropout)


def side_by_side(
    graph: SparseMatrix,
    layers: Iterable[nn.Module],
    table: Tensor,
    nodes: Tensor,
    keep_lengths: bool = False,
) -> Tensor:
    """The table's rows, then each layer's, by default at unit length."""
    *inner, last = layers
    depths, table, rows = [], graph.sorted(table), graph.places[nodes]
    for layer in inner:
        depths.append(F.embedding(rows, table))
        table = layer(table, graph @ table)
    own, neighbours = graph.propagate(table, 1, nodes, is_sorted=True)
    depths += [own, last(own, neighbours)]
    return torch.cat(depths if keep_lengths else [depths[0], *map(F.normalize, depths[1:])], dim=1)


class NGCF(Encoder):
    """Propagation with learned maps, all depths side by side (Wang et al., 2019)."""

    class Config(Encoder.Config):
        layers: int = Field(3, ge=1, le=16)
        """Propagation steps."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """The share of each layer's output that is dropped."""
        init_std: PositiveFloat = 0.01
        """The table starts from a normal distribution with this standard deviation."""
        keep_lengths: bool = False
        """A symmetric graph and unscaled layers, so that a vector's length can carry popularity."""

        def inert(self) -> set[str]:
            return set() if self.keep_lengths else {"keep_lengths"}

    ranges = {
        "layers": {"low": 1, "high": 4},
        "dropout": {"low": 0.0, "high": 0.5},
    }

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        pairs = data.interactions
        self.graph = (
            symmetric_graph(pairs, self_loops=True) if config.keep_lengths else mean_graph(pairs)
        )
        self.layers = nn.ModuleList(
            Layer(config.dim, config.dim, config.dropout) for _ in range(config.layers)
        )

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        def vectors_of(nodes: Tensor) -> Tensor:
            return side_by_side(
                self.graph, self.layers, self.table, nodes, self.config.keep_lengths
            )

        return self.embed_nodes(users, items, vectors_of)
