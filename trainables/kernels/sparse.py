"""A constant sparse matrix that multiplies embedding tables.

A product waits mostly for memory, so the matrix stores similar rows together: they then find each
other's columns in the cache. That is the cache order, and a table in it is called sorted here.
Only the methods that say so take or return sorted tables.
"""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from trainables import kernels
from trainables.kernels import csr

Perturb = Callable[[Tensor], Tensor]
"""Rows of a layer -> the noise to add to them."""
_Module = TypeVar("_Module", bound=nn.Module)

_SMOOTHING_ROUNDS, _SIGN_BITS = 12, 16


def _cache_order(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """Return an order of the rows in which nodes that share neighbours lie together.

    Each node gets a random vector, to which its neighbours' vectors are added for several rounds.
    Nodes of one community then point the same way. The signs of a vector along the principal axes
    are a short code for its direction, and sorting by that code, strongest axis first, brings a
    community's nodes together. The order decides which row gets which random draw of a dropout,
    so changing it needs a new revision of the models that use one.
    """
    vectors = np.random.default_rng(0).standard_normal((matrix.shape[0], _SIGN_BITS), np.float32)
    edges = (matrix != 0).astype(np.float32)
    scale = edges.sum(1).clip(min=1)[:, None] ** -0.5
    for _ in range(_SMOOTHING_ROUNDS):
        vectors += scale * (edges @ (scale * vectors))
    vectors /= np.abs(vectors).sum(1, keepdims=True)
    axes = np.linalg.eigh(np.cov(vectors.T)).eigenvectors
    signs = (vectors - vectors.mean(0)) @ axes > 0
    # A bipartite graph's sides read different halves of the table, so they stay apart.
    first_columns = np.append(matrix.indices, 0)[matrix.indptr[:-1]]
    looks_ahead = first_columns >= np.arange(len(signs))
    return np.lexsort([*signs.T, looks_ahead])


def keep_arrays(module: nn.Module, **arrays: np.ndarray) -> None:
    """Register 32-bit buffers that are rebuilt from the data, and so left out of checkpoints."""
    for name, array in arrays.items():
        dtype = torch.get_default_dtype() if array.dtype.kind == "f" else torch.int32
        module.register_buffer(name, torch.tensor(array, dtype=dtype), persistent=False)


def replaced(module: _Module, **changes: Tensor | nn.Module) -> _Module:
    """Return a copy of `module` that shares all its buffers and submodules but `changes`."""
    twin = copy.copy(module)
    twin._buffers, twin._modules = dict(module._buffers), dict(module._modules)
    for name, value in changes.items():
        setattr(twin, name, value)
    return twin


class _Rows(nn.Module):
    """CSR arrays with the rows in cache order, and the columns for a table in either order."""

    starts: Tensor
    columns: Tensor
    sorted_columns: Tensor
    weights: Tensor

    def __init__(self, matrix: scipy.sparse.sparray, order: np.ndarray) -> None:
        super().__init__()
        rows = scipy.sparse.csr_array(matrix)[order]
        keep_arrays(self, starts=rows.indptr, columns=rows.indices, weights=rows.data.astype(float))
        keep_arrays(self, sorted_columns=order.argsort()[rows.indices])

    def arrays(self, is_sorted: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Return the CSR arrays for a table in cache order, or in the usual one."""
        return self.starts, self.sorted_columns if is_sorted else self.columns, self.weights

    def times(self, table: Tensor, is_sorted: bool) -> Tensor:
        """Return `A @ table`, with rows in cache order."""
        return csr.product(*self.arrays(is_sorted), table)

    def are_few(self, rows: Tensor, table: Tensor) -> bool:
        """Return whether these rows alone cost less than a whole product."""
        if not kernels.compiled(table):
            return False
        return int((self.starts[rows + 1] - self.starts[rows]).sum()) < len(self.columns) // 2

    def part(self, kernel: Any, rows: Tensor, is_sorted: bool) -> list[Tensor]:
        """Return the CSR arrays that `kernel` makes of these rows."""
        arrays = (tensor.numpy() for tensor in (*self.arrays(is_sorted), rows))
        return [torch.from_numpy(array) for array in kernel(*arrays)]

    def locate(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return the place in `weights` of each entry. `rows` are places in the cache order."""
        size = len(self.starts) - 1
        row_of_entry = torch.repeat_interleave(self.starts.diff().long())
        codes, places = (row_of_entry * size + self.columns).sort()
        return places[torch.searchsorted(codes, rows * size + columns)]

    def with_weights(self, places: Tensor, weights: Tensor) -> Self:
        """Return the same rows, in which each entry is the sum of the weights at its place."""
        return replaced(self, weights=torch.zeros_like(self.weights).index_add_(0, places, weights))


class SparseMatrix(nn.Module):
    """A square matrix `A`, stored with its transpose so that backward passes build nothing."""

    order: Tensor
    places: Tensor
    """Where each node lies in a sorted table."""

    def __init__(self, matrix: scipy.sparse.sparray, *, symmetric: bool = False) -> None:
        super().__init__()
        order = _cache_order(scipy.sparse.csr_array(matrix, dtype=np.float32))
        self.register_buffer("order", torch.from_numpy(order), persistent=False)
        self.register_buffer("places", torch.from_numpy(order.argsort()), persistent=False)
        self.rows = _Rows(matrix, order)
        self.transposed = self.rows if symmetric else _Rows(matrix.T, order)

    def __matmul__(self, table: Tensor) -> Tensor:
        """Return `A @ table`."""
        return _Product.apply(table, self, False)

    def propagate(
        self,
        table: Tensor,
        layers: int,
        nodes: Tensor,
        perturb: Perturb | None = None,
        is_sorted: bool = False,
    ) -> Tensor:
        """Return `(A^k @ table)[nodes]` for k = 0..layers, as (layers + 1, len(nodes), d)."""
        return _Propagation.apply(table, self, layers, nodes, perturb, is_sorted)

    def locate(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return where these entries are stored, in the matrix and in its transpose: (2, n)."""
        forward = self.rows.locate(self.places[rows], columns)
        return torch.stack([forward, self.transposed.locate(self.places[columns], rows)])

    def with_weights(self, located: Tensor, weights: Tensor) -> Self:
        """Return a matrix that shares this one's structure, with `weights` at `locate`'s places."""
        return replaced(
            self,
            rows=self.rows.with_weights(located[0], weights),
            transposed=self.transposed.with_weights(located[1], weights),
        )

    def sorted(self, table: Tensor) -> Tensor:
        """Return `table` with its rows in cache order."""
        return _Sorting.apply(table, self)

    def unsorted(self, table: Tensor) -> Tensor:
        """Return a sorted table with its rows in the usual order."""
        return table.index_select(0, self.places)

    def times_sorted(self, table: Tensor) -> Tensor:
        """Return `A @ table`, where both the table and the product are in cache order."""
        return _Product.apply(table, self, True)

    def times_at(self, table: Tensor, rows: Tensor, is_sorted: bool) -> Tensor:
        """Return the rows of `A @ table` that lie at these places of the cache order."""
        if self.rows.are_few(rows, table):
            starts, columns, weights = self.rows.part(csr.some_rows, rows, is_sorted)
            return csr.product(starts, columns, weights, table)
        return self.rows.times(table, is_sorted).index_select(0, rows)

    def spread(self, values: Tensor, rows: Tensor, is_sorted: bool) -> Tensor:
        """Return the gradient of `times_at` by its table, from the gradient of its result."""
        if self.rows.are_few(rows, values):
            starts, columns, weights = self.rows.part(csr.some_rows_transposed, rows, is_sorted)
            return csr.product(starts, columns, weights, values)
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
    def forward(ctx: Any, table: Tensor, matrix: SparseMatrix, is_sorted: bool) -> Tensor:
        ctx.matrix, ctx.is_sorted = matrix, is_sorted
        product = matrix.rows.times(table, is_sorted)
        return product if is_sorted else matrix.unsorted(product)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        product = ctx.matrix.transposed.times(gradient, ctx.is_sorted)
        return product if ctx.is_sorted else ctx.matrix.unsorted(product), None, None


class _Propagation(torch.autograd.Function):
    """The last layer is needed only at `nodes`, which saves a whole product each way.

    Noise is added to a layer as a constant, so the backward pass does not depend on it.
    """

    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        matrix: SparseMatrix,
        layers: int,
        nodes: Tensor,
        perturb: Perturb | None,
        is_sorted: bool,
    ) -> Tensor:
        def perturbed(layer: Tensor) -> Tensor:
            return layer.add_(perturb(layer)) if perturb else layer

        rows = matrix.places[nodes]
        ctx.matrix, ctx.is_sorted, ctx.rows = matrix, is_sorted, rows
        ctx.first_rows = rows if is_sorted else nodes
        picked = table.new_empty(layers + 1, len(nodes), table.shape[1])
        torch.index_select(table, 0, ctx.first_rows, out=picked[0])
        for layer in range(1, layers):
            table, is_sorted = perturbed(matrix.rows.times(table, is_sorted)), True
            torch.index_select(table, 0, rows, out=picked[layer])
        if layers:
            picked[layers] = perturbed(matrix.times_at(table, rows, is_sorted))
        return picked

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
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
        return total.index_add_(0, ctx.first_rows, gradients[0]), *[None] * 5
