"""A constant sparse matrix that multiplies embedding tables."""

from typing import Any

import numba
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables import kernels


class _Rows(nn.Module):
    """CSR arrays. They are rebuilt from the data, so checkpoints leave them out."""

    starts: Tensor
    columns: Tensor
    weights: Tensor

    def __init__(self, matrix: scipy.sparse.sparray) -> None:
        super().__init__()
        csr = scipy.sparse.csr_array(matrix)
        for name, array, dtype in [
            ("starts", csr.indptr, torch.int32),
            ("columns", csr.indices, torch.int32),
            ("weights", csr.data, torch.get_default_dtype()),
        ]:
            self.register_buffer(name, torch.tensor(array, dtype=dtype), persistent=False)

    def times(self, table: Tensor) -> Tensor:
        # A table that asks for a gradient sends embedding_bag down a slower path.
        return F.embedding_bag(
            self.columns,
            table.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.starts.numpy(), self.columns.numpy(), self.weights.numpy()


class SparseMatrix(nn.Module):
    """A square matrix `A`, stored with its transpose so that backward passes build nothing."""

    def __init__(self, matrix: scipy.sparse.sparray, *, symmetric: bool = False) -> None:
        super().__init__()
        self.rows = _Rows(matrix)
        self.transposed = self.rows if symmetric else _Rows(matrix.T)

    def __matmul__(self, table: Tensor) -> Tensor:
        return _Product.apply(table, self)

    def propagate(self, table: Tensor, layers: int, nodes: Tensor) -> Tensor:
        """`(A^k @ table)[nodes]` for k = 0..layers, as (layers + 1, len(nodes), d)."""
        return _Propagation.apply(table, self, layers, nodes)

    def _few(self, table: Tensor, nodes: Tensor) -> bool:
        """Whether the rows of `nodes` alone cost less than a whole product."""
        if not kernels.compiled(table):
            return False
        starts = self.rows.starts
        return int((starts[nodes + 1] - starts[nodes]).sum()) < len(self.rows.columns) // 2

    def times_at(self, table: Tensor, nodes: Tensor) -> Tensor:
        """`(A @ table)[nodes]`, outside autograd."""
        if not self._few(table, nodes):
            return self.rows.times(table).index_select(0, nodes)
        out = table.new_zeros(len(nodes), table.shape[1])
        source = table.detach().contiguous().numpy()
        _gather(*self.rows.arrays(), nodes.contiguous().numpy(), source, out.numpy())
        return out

    def spread(self, values: Tensor, nodes: Tensor) -> Tensor:
        """`A[nodes].T @ values`, outside autograd."""
        out = values.new_zeros(len(self.rows.starts) - 1, values.shape[1])
        if not self._few(values, nodes):
            return self.transposed.times(out.index_add_(0, nodes, values))
        source = values.detach().contiguous().numpy()
        _scatter(*self.rows.arrays(), nodes.contiguous().numpy(), source, out.numpy())
        return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix.rows.times(table)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transposed.times(gradient), None


class _Propagation(torch.autograd.Function):
    """The last layer is needed only at `nodes`, which saves a whole product each way."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, matrix: SparseMatrix, layers: int, nodes: Tensor
    ) -> Tensor:
        ctx.matrix, ctx.nodes, ctx.shape = matrix, nodes, table.shape
        picked = [table.index_select(0, nodes)]
        for _ in range(layers - 1):
            table = matrix.rows.times(table)
            picked.append(table.index_select(0, nodes))
        if layers:
            picked.append(matrix.times_at(table, nodes))
        return torch.stack(picked)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, None, None, None]:
        matrix, nodes = ctx.matrix, ctx.nodes
        *lower, last = gradients
        if not lower:
            return last.new_zeros(ctx.shape).index_add_(0, nodes, last), None, None, None
        total = matrix.spread(last, nodes).index_add_(0, nodes, lower.pop())
        for gradient in reversed(lower):
            total = matrix.transposed.times(total).index_add_(0, nodes, gradient)
        return total, None, None, None


@numba.njit(cache=True, fastmath={"contract"})
def _gather(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(nodes)):
        for entry in range(starts[nodes[row]], starts[nodes[row] + 1]):
            weight, column = weights[entry], columns[entry]
            for k in range(table.shape[1]):
                out[row, k] += weight * table[column, k]


@numba.njit(cache=True, fastmath={"contract"})
def _scatter(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(nodes)):
        for entry in range(starts[nodes[row]], starts[nodes[row] + 1]):
            weight, column = weights[entry], columns[entry]
            for k in range(values.shape[1]):
                out[column, k] += weight * values[row, k]
