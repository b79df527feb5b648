"""A weighted graph that propagates embeddings, and the base of the encoders that use one."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import Ids, Interactions, TrainingData
from trainables.encoders.base import Encoder
from trainables.kernels.rows import layer_sum
from trainables.kernels.sparse import Perturb, SparseMatrix, keep_arrays, replaced
from trainables.needs import Needs, Sizes, to_propagate


class Graph(nn.Module):
    """A square sparse matrix `A`, with `A[row, column]` the sum of the weights of such edges.

    Tables and results have one row a node, in the caller's order. Gradients flow to the table,
    and not to the weights.
    """

    edges: Tensor
    """(2, n): each edge's row, which receives a message, and its column, which sends it."""
    weights: Tensor
    """(n,)"""
    located: Tensor | None

    def __init__(
        self, edges: Ids, weights: np.ndarray, n_nodes: int, *, symmetric: bool = False
    ) -> None:
        """`symmetric` promises that `A` equals its transpose, which is then not stored."""
        super().__init__()
        entries = scipy.sparse.csr_array((weights, tuple(edges)), shape=(n_nodes, n_nodes))
        self.n_nodes = n_nodes
        self.matrix = SparseMatrix(entries, symmetric=symmetric)
        keep_arrays(self, edges=np.asarray(edges), weights=np.asarray(weights, float))
        self.register_buffer("located", None, persistent=False)

    @classmethod
    def of(
        cls,
        pairs: Interactions,
        normalise: Literal["symmetric", "mean"] = "symmetric",
        *,
        self_loops: bool = False,
    ) -> Self:
        """Return the user-item graph as `D^-1/2 A D^-1/2` or `D^-1 A`. Item i is node n_users + i.

        The edges are the pairs as (user, item), the pairs as (item, user), and then any loops.
        `A` holds the pairs' weights, if they have any.
        """
        n_nodes, items = pairs.n_users + pairs.n_items, pairs.items + pairs.n_users
        loops = np.arange(n_nodes if self_loops else 0)
        edges = np.hstack([[pairs.users, items], [items, pairs.users], [loops, loops]])
        rows, columns = edges
        weights = np.ones(len(rows))
        if pairs.weights is not None:
            weights[: 2 * len(pairs)] = np.tile(pairs.weights, 2)
        degrees = np.bincount(rows, weights, n_nodes)
        if normalise == "mean":
            return cls(edges, weights / degrees[rows], n_nodes)
        if normalise != "symmetric":
            raise ValueError(f"normalise is 'symmetric' or 'mean', not {normalise!r}")
        scales = np.where(degrees > 0, degrees, 1) ** -0.5
        return cls(edges, weights * (scales[rows] * scales[columns]), n_nodes, symmetric=True)

    def __matmul__(self, table: Tensor) -> Tensor:
        """Return `A @ table`."""
        return self.matrix @ self._checked(table)

    def propagate(
        self,
        table: Tensor,
        layers: int,
        nodes: Tensor | None = None,
        perturb: Perturb | None = None,
    ) -> Tensor:
        """Return `(A^k @ table)[nodes]` for k = 0..layers, as (layers + 1, len(nodes), width).

        `perturb` gets rows of each layer after the table, in no particular order, and returns the
        noise to add to them. The noisy layer feeds the next. No gradient flows through the noise.
        """
        if nodes is None:
            nodes = torch.arange(self.n_nodes, device=table.device)
        return self.matrix.propagate(self._checked(table), layers, nodes, perturb)

    def layer_sum(self, table: Tensor, weights: Tensor, nodes: Tensor) -> Tensor:
        """Return the sum over k of `weights[k] * (A^k @ table)[nodes]`, without stacking layers.

        Gradients flow to the table and to these weights.
        """
        return layer_sum(self.matrix, self._checked(table), weights, nodes)

    def propagate_through(
        self, table: Tensor, layers: Iterable[Callable[[Tensor, Tensor], Tensor]], nodes: Tensor
    ) -> list[Tensor]:
        """Return `E[nodes]` for the table, and after each `E = layer(E, A @ E)`.

        A layer gets rows in no particular order, and the last gets only those of `nodes`.
        """
        *inner, last = layers
        matrix, depths = self.matrix, []
        table, rows = matrix.sorted(self._checked(table)), matrix.places[nodes]
        for layer in inner:
            depths.append(F.embedding(rows, table))
            table = layer(table, matrix.times_sorted(table))
        own, neighbours = matrix.propagate(table, 1, nodes, is_sorted=True)
        return [*depths, own, last(own, neighbours)]

    def with_weights(self, weights: Tensor) -> Self:
        """Return the graph with another weight for each of `edges`. A weight of 0 drops its edge.

        The two graphs share their structure, so this is cheap enough to do at every step.
        """
        if weights.requires_grad:
            raise ValueError("no gradient flows to a graph's weights; detach them")
        if self.located is None:
            self.located = self.matrix.locate(*self.edges)
        weights = weights.to(self.weights, copy=True)
        matrix = self.matrix.with_weights(self.located, weights)
        return replaced(self, weights=weights, matrix=matrix)

    def _checked(self, table: Tensor) -> Tensor:
        if table.ndim != 2 or len(table) != self.n_nodes:
            shape = tuple(table.shape)
            raise ValueError(f"a graph of {self.n_nodes} nodes cannot multiply a {shape} table")
        return table


class GraphEncoder(Encoder):
    """Propagates its `table` over the user-item `graph`."""

    class Config(Encoder.Config):
        layers: int = Field(3, ge=0, le=16)
        """Propagation steps."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        self.graph = self.build_graph(data.interactions)

    @classmethod
    def needs(cls, config: Any, sizes: Sizes) -> Needs:
        propagation = to_propagate(sizes.nodes, 2 * sizes.pairs, config.dim, config.layers)
        return super().needs(config, sizes) + propagation

    def build_graph(self, pairs: Interactions) -> Graph:
        """Return the graph to propagate over: by default LightGCN's."""
        return Graph.of(pairs)

    @abstractmethod
    def encode(self, nodes: Tensor) -> Tensor:
        """Return the final vector of each of these nodes."""

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.embed_nodes(users, items, self.encode)
