from pydantic import Field, PositiveFloat
from torch import Tensor

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders.base import Encoder
from trainables.encoders.graph import symmetric_graph


class LRGCCF(Encoder):
    """Linear propagation with self-loops, all depths side by side (Chen et al., 2020)."""

    class Config(Encoder.Config):
        layers: int = Field(3, ge=0, le=16)
        """Propagation steps."""
        init_std: PositiveFloat = 0.01
        """The table starts from a normal distribution with this standard deviation."""

    ranges = {"layers": {"low": 1, "high": 4}}

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graph = symmetric_graph(data.interactions, self_loops=True)

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        def side_by_side(nodes: Tensor) -> Tensor:
            layers = self.graph.propagate(self.table, self.config.layers, nodes)
            return layers.transpose(0, 1).flatten(1)

        return self.embed_nodes(users, items, side_by_side)
