"""A constant sparse matrix that multiplies embedding tables.

A product waits mostly for memory, so rows are stored with similar ones together: they then find
each other's columns in the cache. A table in that order is called `sorted` here.
"""

from typing import Any

import numba
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables import kernels

_SMOOTHING_ROUNDS, _SIGN_BITS = 12, 16


def _product(starts: Tensor, columns: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    # A table that asks for a gradient sends embedding_bag down a slower path.
    return F.embedding_bag(
        columns,
        table.detach().contiguous(),
        starts,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )


def _similar_rows_together(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """Random vectors, smoothed over the graph, end with the same signs where nodes are close."""
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[0], _SIGN_BITS), np.float32)
    edges = (matrix != 0).astype(np.float32)
    scale = edges.sum(1).clip(min=1)[:, None] ** -0.5
    for _ in range(_SMOOTHING_ROUNDS):
        vectors += scale * (edges @ (scale * vectors))
    vectors /= np.abs(vectors).sum(1, keepdims=True)
    signs = (vectors - vectors.mean(0)) @ np.linalg.eigh(np.cov(vectors.T)).eigenvectors > 0
    # A bipartite graph's sides read different halves of the table, so they stay apart.
    looks_ahead = np.append(matrix.indices, 0)[matrix.indptr[:-1]] >= np.arange(len(signs))
    return np.lexsort([*signs.T, looks_ahead])


def _keep(module: nn.Module, **arrays: np.ndarray) -> None:
    """They are rebuilt from the data, so checkpoints leave them out."""
    for name, array in arrays.items():
        dtype = torch.get_default_dtype() if array.dtype.kind == "f" else torch.int32
        module.register_buffer(name, torch.tensor(array, dtype=dtype), persistent=False)


class _Rows(nn.Module):
    """CSR arrays with sorted rows, and the columns for a table in either order."""

    starts: Tensor
    columns: Tensor
    sorted_columns: Tensor
    weights: Tensor

    def __init__(self, matrix: scipy.sparse.sparray, order: np.ndarray) -> None:
        super().__init__()
        csr = scipy.sparse.csr_array(matrix)[order]
        _keep(self, starts=csr.indptr, columns=csr.indices, weights=csr.data.astype(float))
        _keep(self, sorted_columns=order.argsort()[csr.indices])

    def arrays(self, is_sorted: bool) -> tuple[Tensor, Tensor, Tensor]:
        return self.starts, self.sorted_columns if is_sorted else self.columns, self.weights

    def times(self, table: Tensor, is_sorted: bool) -> Tensor:
        """Sorted."""
        return _product(*self.arrays(is_sorted), table)

    def are_few(self, rows: Tensor, table: Tensor) -> bool:
        """Whether these rows alone cost less than a whole product."""
        if not kernels.compiled(table):
            return False
        return int((self.starts[rows + 1] - self.starts[rows]).sum()) < len(self.columns) // 2

    def part(self, kernel: Any, rows: Tensor, is_sorted: bool) -> list[Tensor]:
        arrays = (tensor.numpy() for tensor in (*self.arrays(is_sorted), rows))
        return [torch.from_numpy(array) for array in kernel(*arrays)]


class SparseMatrix(nn.Module):
    """A square matrix `A`, stored with its transpose so that backward passes build nothing."""

    order: Tensor
    places: Tensor
    """Where each node lies in a sorted table."""

    def __init__(self, matrix: scipy.sparse.sparray, *, symmetric: bool = False) -> None:
        super().__init__()
        order = _similar_rows_together(scipy.sparse.csr_array(matrix, dtype=np.float32))
        self.register_buffer("order", torch.from_numpy(order), persistent=False)
        self.register_buffer("places", torch.from_numpy(order.argsort()), persistent=False)
        self.rows = _Rows(matrix, order)
        self.transposed = self.rows if symmetric else _Rows(matrix.T, order)

    def sorted(self, table: Tensor) -> Tensor:
        return _Sorting.apply(table, self)

    def __matmul__(self, table: Tensor) -> Tensor:
        """Both the table and the product are sorted."""
        return _Product.apply(table, self)

    def propagate(
        self, table: Tensor, layers: int, nodes: Tensor, is_sorted: bool = False
    ) -> Tensor:
        """`(A^k @ table)[nodes]` for k = 0..layers, as (layers + 1, len(nodes), d)."""
        return _Propagation.apply(table, self, layers, nodes, is_sorted)

    def unsorted(self, table: Tensor) -> Tensor:
        return table.index_select(0, self.places)

    def times_at(self, table: Tensor, rows: Tensor, is_sorted: bool) -> Tensor:
        """Some sorted rows of `A @ table`."""
        if self.rows.are_few(rows, table):
            starts, columns, weights = self.rows.part(_some_rows, rows, is_sorted)
            return _product(starts, columns, weights, table)
        return self.rows.times(table, is_sorted).index_select(0, rows)

    def spread(self, values: Tensor, rows: Tensor, is_sorted: bool) -> Tensor:
        """The gradient of `times_at` by its table."""
        if self.rows.are_few(rows, values):
            starts, columns, weights = self.rows.part(_some_rows_transposed, rows, is_sorted)
            return _product(starts, columns, weights, values)
        table = values.new_zeros(len(self.places), values.shape[1]).index_add_(0, rows, values)
        product = self.transposed.times(table, is_sorted=True)
        return product if is_sorted else self.unsorted(product)


class _Sorting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return table.index_select(0, matrix.order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.unsorted(gradient), None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.rows.times(table, is_sorted=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed.times(gradient, is_sorted=True), None


class _Propagation(torch.autograd.Function):
    """The last layer is needed only at `nodes`, which saves a whole product each way."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, matrix: SparseMatrix, layers: int, nodes: Tensor, is_sorted: bool
    ) -> Tensor:
        rows = matrix.places[nodes]
        ctx.matrix, ctx.is_sorted, ctx.rows = matrix, is_sorted, rows
        ctx.first_rows = rows if is_sorted else nodes
        picked = table.new_empty(layers + 1, len(nodes), table.shape[1])
        torch.index_select(table, 0, ctx.first_rows, out=picked[0])
        for layer in range(1, layers):
            table, is_sorted = matrix.rows.times(table, is_sorted), True
            torch.index_select(table, 0, rows, out=picked[layer])
        if layers:
            picked[layers] = matrix.times_at(table, rows, is_sorted)
        return picked

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        matrix, rows, layers = ctx.matrix, ctx.rows, len(gradients) - 1
        if layers:
            total = matrix.spread(gradients[layers], rows, ctx.is_sorted or layers > 1)
        else:
            total = gradients.new_zeros(len(matrix.places), gradients.shape[2])
        for layer in reversed(range(1, layers)):
            total = total.index_add_(0, rows, gradients[layer])
            total = matrix.transposed.times(total, is_sorted=True)
        if layers > 1 and not ctx.is_sorted:
            total = matrix.unsorted(total)
        return total.index_add_(0, ctx.first_rows, gradients[0]), None, None, None, None


_Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


@numba.njit(cache=True)
def _some_rows(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> _Csr:
    new_starts = np.zeros(len(rows) + 1, np.int32)
    for n, row in enumerate(rows):
        new_starts[n + 1] = new_starts[n] + starts[row + 1] - starts[row]
    new_columns, new_weights = (
        np.empty(new_starts[-1], np.int32),
        np.empty(new_starts[-1], np.float32),
    )
    place = np.uint32(0)
    for row in rows:
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            new_columns[place], new_weights[place] = columns[entry], weights[entry]
            place += np.uint32(1)
    return new_starts, new_columns, new_weights


@numba.njit(cache=True)
def _some_rows_transposed(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> _Csr:
    """A counting sort. Filling each row moves its start to that of the next."""
    ends = np.zeros(len(starts) + 1, np.int32)
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            ends[np.uint32(column + 2)] += 1
    for column in range(2, len(ends)):
        ends[column] += ends[column - 1]
    new_columns, new_weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for n, row in enumerate(rows):
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            place = np.uint32(ends[np.uint32(columns[entry] + 1)])
            new_columns[place], new_weights[place] = n, weights[entry]
            ends[np.uint32(columns[entry] + 1)] += 1
    return ends[:-1], new_columns, new_weights
