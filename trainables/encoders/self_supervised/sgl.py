from dataclasses import replace
from functools import partial

import torch
from pydantic import Field
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.encoders import Graph
from trainables.encoders.self_supervised.base import ContrastAmongAll
from trainables.kernels.sparse import keep_arrays
from trainables.kernels.unit import unit
from trainables.needs import Needs, Sizes, to_propagate


class SGL(ContrastAmongAll):
    """LightGCN, contrasted between two graphs with edges dropped (Wu et al., 2021)."""

    class Config(ContrastAmongAll.Config):
        dropout: float = Field(0.1, ge=0, lt=1)
        """rho: the share of the edges that each view lacks."""

    ranges = {"dropout": {"low": 0.05, "high": 0.5}}
    views: list[Graph]
    pair_weights: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        keep_arrays(self, pair_weights=data.interactions.matrix().data)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        view = to_propagate(sizes.nodes, 2 * sizes.pairs, config.dim, config.layers)
        return super().needs(config, sizes) + view + view

    def start_epoch(self) -> None:
        self.views = [self._thinned_graph(), self._thinned_graph()]

    def encode(self, nodes: Tensor) -> Tensor:
        return self._mean_of_layers(self.graph, nodes)

    def forward(self, batch: Batch) -> BatchVectors:
        first, second = (partial(self._unit_view, graph) for graph in self.views)
        queries = self.embed_nodes(batch.users, batch.items, first)
        users, items = self.contrast_both(queries, second(self.all_nodes()), batch)
        terms = {"contrast": self.config.weight * (users + items)}
        return replace(super().forward(batch), terms=terms)

    def _unit_view(self, graph: Graph, nodes: Tensor) -> Tensor:
        return unit(self._mean_of_layers(graph, nodes))

    def _mean_of_layers(self, graph: Graph, nodes: Tensor) -> Tensor:
        depths = self.config.layers + 1
        return graph.layer_sum(self.table, self.table.new_full((depths,), 1 / depths), nodes)

    def _thinned_graph(self) -> Graph:
        """Return the graph without a random share of its pairs, normalised by what is left."""
        rows, columns = self.graph.edges
        pairs = len(rows) // 2
        places = torch.randperm(pairs, device=rows.device)
        kept = (self.pair_weights * (places >= int(self.config.dropout * pairs))).repeat(2)
        degrees = kept.new_zeros(self.graph.n_nodes).index_add_(0, rows, kept)
        scales = degrees.where(degrees > 0, 1).rsqrt()
        return self.graph.with_weights(kept * scales[rows] * scales[columns])
