from pydantic import PositiveFloat
from torch import Tensor

from trainables.data import Interactions
from trainables.encoders import Graph, GraphEncoder
from trainables.needs import Needs, Sizes, to_rank


class LRGCCF(GraphEncoder):
    """Linear propagation with self-loops, all depths side by side (Chen et al., 2020)."""

    class Config(GraphEncoder.Config):
        init_std: PositiveFloat = 0.01
        """The table starts from a normal distribution with this standard deviation."""

    ranges = {"layers": {"low": 1, "high": 4}}

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        return super().needs(config, sizes) + to_rank(sizes, config.layers * config.dim)

    def build_graph(self, pairs: Interactions) -> Graph:
        return Graph.of(pairs, self_loops=True)

    def encode(self, nodes: Tensor) -> Tensor:
        layers = self.graph.propagate(self.table, self.config.layers, nodes)
        return layers.transpose(0, 1).flatten(1)
