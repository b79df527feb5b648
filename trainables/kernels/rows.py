"""Gathers and scatters rows of a table, which is a main cost once a batch holds most nodes."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.arithmetic import dot, f32, loss_kernel
from trainables.kernels.fused import fused
from trainables.kernels.sparse import SparseMatrix


def take(table: Tensor, places: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
    """Return `table[places]`, cut into parts of these sizes."""
    if not kernels.compiled(table):
        return F.embedding(places, table).split(sizes)
    return _Take.apply(table, *places.split(sizes))


def layer_sum(matrix: SparseMatrix, table: Tensor, weights: Tensor, nodes: Tensor) -> Tensor:
    """Return the sum over k of `weights[k] * (A^k @ table)[nodes]`."""
    if not kernels.compiled(table) or len(weights) == 1:
        return torch.tensordot(weights, matrix.propagate(table, len(weights) - 1, nodes), 1)
    return _LayerSum.apply(table, weights, matrix, nodes)


def weighted_squares(table: Tensor, weights: Tensor) -> Tensor:
    """Return the sum of each row's squared length times its weight, a constant."""
    if not kernels.compiled(table):
        return table.square().sum(1) @ weights
    return fused(lambda rows: _weighted_squares(rows, weights.numpy()), table)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, *places: Tensor) -> tuple[Tensor, ...]:
        ctx.shape, ctx.places = table.shape, places
        return tuple(table.index_select(0, part) for part in places)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        total = gradients[0].new_zeros(ctx.shape)
        for places, gradient in zip(ctx.places, gradients, strict=True):
            _scatter(total.numpy(), _array(places), _array(gradient), 1.0)
        return total, *[None] * len(gradients)


class _LayerSum(torch.autograd.Function):
    """Like `SparseMatrix.propagate`, but it never stacks the layers or their gradients."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, weights: Tensor, matrix: SparseMatrix, nodes: Tensor
    ) -> Tensor:
        rows, depth = matrix.places[nodes], len(weights) - 1
        ctx.few = matrix.rows.are_few(rows, table)
        layers, places = [table], [nodes, *[rows] * depth]
        for layer in range(1, depth + 1):
            if layer == depth and ctx.few:
                layers.append(matrix.times_at(layers[-1], rows, is_sorted=layer > 1))
                places[layer] = torch.arange(len(nodes))
            else:
                layers.append(matrix.rows.times(layers[-1], is_sorted=layer > 1))
        total = table.new_zeros(len(nodes), table.shape[1])
        for layer_rows, at, weight in zip(layers, places, weights.tolist(), strict=True):
            _gather(total.numpy(), _array(at), _array(layer_rows), weight)
        ctx.matrix, ctx.rows, ctx.places = matrix, rows, places
        ctx.save_for_backward(weights, *(layers if ctx.needs_input_grad[1] else []))
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weights, *layers = ctx.saved_tensors
        matrix, by_sum, depth = ctx.matrix, _array(gradient), len(weights) - 1
        by_weights = [
            _gathered_dot(by_sum, _array(at), _array(layer))
            for layer, at in zip(layers, ctx.places, strict=False)
        ]
        if ctx.few:
            total = matrix.spread(gradient * weights[depth], ctx.rows, is_sorted=depth > 1)
        else:
            total = gradient.new_zeros(len(matrix.places), gradient.shape[1])
        whole_products = depth - ctx.few
        for layer in range(whole_products, 0, -1):
            _scatter(total.numpy(), _array(ctx.rows), by_sum, float(weights[layer]))
            total = matrix.transposed.times(total, is_sorted=True)
        if whole_products:
            total = matrix.unsorted(total)
        _scatter(total.numpy(), _array(ctx.places[0]), by_sum, float(weights[0]))
        return total, weights.new_tensor(by_weights) if layers else None, None, None


@numba.njit(cache=True, nogil=True)
def _gather(total: np.ndarray, places: np.ndarray, table: np.ndarray, weight: float) -> None:
    """total += weight * table[places]"""
    for n in range(len(places)):
        target, source = total[n], table[places[n]]
        for k in range(len(target)):
            target[k] += f32(weight) * source[k]


@numba.njit(cache=True, nogil=True)
def _scatter(table: np.ndarray, places: np.ndarray, rows: np.ndarray, weight: float) -> None:
    """table[places] += weight * rows, where places may repeat."""
    for n in range(len(places)):
        target, source = table[places[n]], rows[n]
        for k in range(len(target)):
            target[k] += f32(weight) * source[k]


@loss_kernel
def _gathered_dot(rows: np.ndarray, places: np.ndarray, table: np.ndarray) -> float:
    """sum(rows * table[places])"""
    total = 0.0
    for n in range(len(places)):
        total += dot(rows[n], table[places[n]])
    return total


@loss_kernel
def _weighted_squares(table: np.ndarray, weights: np.ndarray) -> tuple[float, tuple[np.ndarray]]:
    total, gradient = 0.0, np.empty_like(table)
    for n in range(len(table)):
        row, by_row, weight = table[n], gradient[n], weights[n]
        total += weight * dot(row, row)
        for k in range(len(row)):
            by_row[k] = f32(2) * weight * row[k]
    return total, (gradient,)
