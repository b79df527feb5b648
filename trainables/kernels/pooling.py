"""Weighted means of table rows, without ever holding the gathered rows."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels


def weighted_means(table: Tensor, rows: Tensor, weights: Tensor, which: Tensor) -> Tensor:
    """Return the mean of `table[rows]` over the last axis, weighted by `weights[which]`."""
    shape, size = rows.shape[:-1], rows.shape[-1]
    rows, which = rows.reshape(-1, size).contiguous(), which.reshape(-1, size).contiguous()
    if kernels.compiled(table):
        means = _Means.apply(table.contiguous(), weights.contiguous(), rows, which)
    else:
        shares = F.normalize(F.embedding(which, weights[:, None])[..., 0], p=1)
        means = F.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")
    return means.view(*shape, table.shape[1])


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, weights: Tensor, rows: Tensor, which: Tensor) -> Tensor:
        shares = weights.index_select(0, which.flatten()).view(which.shape)
        totals = shares.sum(1, keepdim=True)
        shares /= totals
        means = F.embedding_bag(rows, table.detach(), per_sample_weights=shares, mode="sum")
        ctx.save_for_backward(table, weights, rows, which, shares, totals, means)
        return means

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        table, weights, rows, which, shares, totals, means = ctx.saved_tensors
        by_table, by_weights = torch.zeros_like(table), torch.zeros_like(weights)
        offsets = (gradient * means).sum(1)
        inputs = [table, rows, which, shares, totals[:, 0], offsets, gradient, by_table, by_weights]
        _backward(*(tensor.detach().contiguous().numpy() for tensor in inputs))
        return by_table, by_weights, None, None


@numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _backward(
    table: np.ndarray,
    rows: np.ndarray,
    which: np.ndarray,
    shares: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    gradients: np.ndarray,
    by_table: np.ndarray,
    by_weights: np.ndarray,
) -> None:
    """Add each set's share of the gradient to `by_table` and `by_weights`."""
    for n in range(len(rows)):
        gradient, size = gradients[n], rows.shape[1]
        share = np.float32(0)
        for m in range(size):
            row = rows[n, m]
            share += shares[n, m]
            # Small sets are drawn with replacement, so one row often repeats; do it once.
            if m == 0 or row != rows[n, m - 1]:
                source, dot = table[row], np.float32(0)
                for k in range(len(gradient)):
                    dot += gradient[k] * source[k]
                slope = (dot - offsets[n]) / totals[n]
            by_weights[which[n, m]] += slope
            if m == size - 1 or row != rows[n, m + 1]:
                target = by_table[row]
                for k in range(len(gradient)):
                    target[k] += share * gradient[k]
                share = np.float32(0)
