import warnings

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.encoders import BatchNodes
from trainables.encoders.self_supervised.base import ContrastAmongAll, sum_of
from trainables.kernels.unit import unit

_KMEANS_ROUNDS = 25


class NCL(ContrastAmongAll):
    """LightGCN, contrasted with two-hop neighbours and with clusters (Lin et al., 2022)."""

    class Config(ContrastAmongAll.Config):
        layers: int = Field(3, ge=2, le=16)
        """Propagation steps."""
        weight: NonNegativeFloat = 2.048e-3
        """The weight of the structural term, as a mean over the batch."""
        tau: float = Field(0.05, ge=1e-3)
        """The temperature of both terms."""
        item_weight: NonNegativeFloat = 1.5
        """alpha: the weight of the items in the structural term."""
        prototype_weight: NonNegativeFloat = 2.048e-4
        """The weight of the prototype term, as a mean over the batch."""
        clusters: PositiveInt = 2000
        """How many prototypes the users have, and the items."""
        warm_up: NonNegativeInt = 20
        """The prototype term starts after this many epochs."""

    ranges = {
        "layers": {"low": 2, "high": 4},
        "weight": {"low": 1e-4, "high": 0.1, "log": True},
        "prototype_weight": {"low": 1e-5, "high": 0.01, "log": True},
        "clusters": {"low": 10, "high": 2000, "log": True},
    }
    epochs: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.register_buffer("epochs", torch.tensor(0))
        self.prototypes: list[tuple[Tensor, Tensor]] = []

    def start_epoch(self) -> None:
        if self.epochs >= self.config.warm_up and self.config.prototype_weight:
            self.prototypes = [self._clustered(rows) for rows in self.by_kind(self.table.detach())]
        self.epochs += 1

    def encode(self, nodes: Tensor) -> Tensor:
        return self.graph.propagate(self.table, self.config.layers, nodes).mean(0)

    def forward(self, batch: Batch) -> BatchVectors:
        config, nodes, table = self.config, BatchNodes(self, batch), unit(self.table)
        layers = self.graph.propagate(self.table, config.layers, nodes.ids).unbind()
        users, items = self.contrast_both(nodes.output(unit(layers[2])), table, batch)
        structure = users + config.item_weight * items
        prototype = table.new_zeros(())
        sides = zip(self.prototypes, self.by_kind(table), (batch.users, batch.items), strict=False)
        for (centres, cluster_of), rows, ids in sides:
            prototype += self.contrast(rows.index_select(0, ids), centres, cluster_of[ids])
        return nodes.output(
            sum_of(layers) / len(layers),
            structure=config.weight * structure,
            prototype=config.prototype_weight * prototype,
        )

    def _clustered(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the centres of k-means at unit length, and each row's cluster."""
        clusters = min(self.config.clusters, len(rows))
        kmeans = KMeans(clusters, init="random", n_init=1, max_iter=_KMEANS_ROUNDS)
        # Threads would add up a cluster in no fixed order. Equal rows may leave a cluster empty.
        ignored = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with threadpool_limits(1, "openmp"), ignored:
            kmeans.fit(rows.cpu().numpy())
        centres = unit(torch.tensor(kmeans.cluster_centers_).to(rows))
        return centres, torch.tensor(kmeans.labels_, device=rows.device).long()
