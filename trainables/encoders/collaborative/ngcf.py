import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from trainables.data import Interactions, TrainingData
from trainables.encoders import Graph, GraphEncoder
from trainables.kernels.activation import leaky_sum
from trainables.needs import Needs, Sizes, to_rank


class Layer(nn.Module):
    """Maps the sum of a node's messages, and their product with the node, to its next vector."""

    def __init__(self, width_in: int, width_out: int, dropout: float) -> None:
        super().__init__()
        self.of_sum = nn.Linear(width_in, width_out)
        self.of_product = nn.Linear(width_in, width_out)
        for linear in (self.of_sum, self.of_product):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
        self.dropout = dropout

    def forward(self, own: Tensor, neighbours: Tensor) -> Tensor:
        # The graph's self-loops have put a node's own vector among its neighbours'.
        return self.mix(neighbours, neighbours * own)

    def mix(self, summed: Tensor, product: Tensor) -> Tensor:
        """Return the sum of the two maps' leaky ReLUs, with dropout in training."""
        dropout = self.dropout if self.training else 0.0
        return leaky_sum(self.of_sum(summed), self.of_product(product), dropout)


def side_by_side(depths: list[Tensor]) -> Tensor:
    """Concatenate the table's rows with each layer's, which are scaled to unit length."""
    return torch.cat([depths[0], *map(F.normalize, depths[1:])], dim=1)


class NGCF(GraphEncoder):
    """Propagation with learned maps, all depths side by side (Wang et al., 2019)."""

    class Config(GraphEncoder.Config):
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
        self.layers = nn.ModuleList(
            Layer(config.dim, config.dim, config.dropout) for _ in range(config.layers)
        )

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        width = config.layers * config.dim
        values = sizes.nodes * width
        maps = Needs(memory=24 * values, step_seconds=4e-10 * values * config.dim)
        return super().needs(config, sizes) + maps + to_rank(sizes, width)

    def build_graph(self, pairs: Interactions) -> Graph:
        return Graph.of(pairs, "symmetric" if self.config.keep_lengths else "mean", self_loops=True)

    def encode(self, nodes: Tensor) -> Tensor:
        depths = self.graph.propagate_through(self.table, self.layers, nodes)
        return torch.cat(depths, dim=1) if self.config.keep_lengths else side_by_side(depths)
