"""Weighted means of table rows, without ever holding the gathered rows."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels


def weighted_means(table: Tensor, rows: Tensor, weights: Tensor, which: Tensor) -> Tensor:
    """For each set along the last axis: the mean of `table[rows]`, weighted by `weights[which]`."""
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
    size, width = rows.shape[1], table.shape[1]
    for n in range(len(rows)):
        m = 0
        while m < size:
            # Small sets are drawn with replacement, so one row often repeats; do it once.
            row, first, share = np.uint32(rows[n, m]), m, np.float32(0)
            while m < size and rows[n, np.uint64(m)] == row:
                share += shares[n, np.uint64(m)]
                m += 1
            dot = np.float32(0)
            for k in range(width):
                dot += gradients[n, k] * table[row, k]
                by_table[row, k] += share * gradients[n, k]
            slope = (dot - offsets[n]) / totals[n]
            for repeat in range(np.uint64(first), np.uint64(m)):
                by_weights[np.uint32(which[n, repeat])] += slope
