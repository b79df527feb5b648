"""The cross-entropy of a softmax over many keys, estimated from samples of them."""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.arithmetic import dot, f32, loss_kernel
from trainables.kernels.fused import fused
from trainables.kernels.shared_negatives import softmax_row
from trainables.kernels.threads import one_blas_thread

_QUERIES_A_SAMPLE = 256
_LEFT_OUT = f32(-1e30)


def sampled_cross_entropy(queries: Tensor, keys: Tensor, own: Tensor, samples: int) -> Tensor:
    """Estimate the mean cross-entropy of `queries @ keys.T`, where query a's class is `own[a]`.

    Each run of queries takes the next `samples` keys of one shuffle, so that a large batch spreads
    its gradient over all keys. A query's own key would swamp a sample, so it is counted exactly.
    """
    runs = math.ceil(len(queries) / _QUERIES_A_SAMPLE)
    shuffled = torch.randperm(len(keys), device=keys.device).argsort()
    drawn = shuffled[torch.arange(runs * samples, device=keys.device) % len(keys)].view(runs, -1)
    log_scale = math.log(len(keys) / samples)
    if not kernels.compiled(queries):
        return _portable(queries, keys, own, drawn, log_scale)
    with one_blas_thread():
        kernel = functools.partial(_compiled, own.contiguous().numpy(), drawn.numpy(), log_scale)
        return fused(kernel, queries, keys)


def _portable(
    queries: Tensor, keys: Tensor, own: Tensor, drawn: Tensor, log_scale: float
) -> Tensor:
    runs, missing = len(drawn), -len(queries) % _QUERIES_A_SAMPLE
    logits = F.pad(queries, (0, 0, 0, missing)).unflatten(0, (runs, -1)) @ keys[drawn].mT
    is_own = F.pad(own, (0, missing)).view(runs, -1, 1) == drawn[:, None]
    others = logits.masked_fill(is_own, float(_LEFT_OUT)).logsumexp(2).flatten()[: len(queries)]
    return F.softplus(others + log_scale - (queries * keys[own]).sum(1)).mean()


@loss_kernel
def _compiled(
    own: np.ndarray, drawn: np.ndarray, log_scale: float, queries: np.ndarray, keys: np.ndarray
) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
    by_queries, by_keys = np.empty_like(queries), np.zeros_like(keys)
    weight, total = f32(1 / len(queries)), 0.0
    column_of, by_own = np.full(len(keys), -1), np.empty(_QUERIES_A_SAMPLE, f32)
    for run, ids in enumerate(drawn):
        span = slice(run * _QUERIES_A_SAMPLE, (run + 1) * _QUERIES_A_SAMPLE)
        rows, by_rows, classes, columns = queries[span], by_queries[span], own[span], keys[ids]
        column_of[ids] = np.arange(len(ids))
        tile = rows @ columns.T
        for a, key in enumerate(classes):
            if column_of[key] >= 0:
                tile[a, column_of[key]] = _LEFT_OUT
            positive = dot(rows[a], keys[key]) - f32(log_scale)
            loss, by_own[a] = softmax_row(tile[a], positive, f32(1), weight)
            total += loss
        np.dot(tile, columns, by_rows)
        for a, key in enumerate(classes):
            _add(by_rows[a], keys[key], by_own[a])
            _add(by_keys[key], rows[a], by_own[a])
        for column, by_column in enumerate(tile.T @ rows):
            _add(by_keys[ids[column]], by_column, f32(1))
        column_of[ids] = -1
    return total / len(queries), (by_queries, by_keys)


@loss_kernel
def _add(total: np.ndarray, row: np.ndarray, weight: np.float32) -> None:
    for k in range(len(total)):
        total[k] += weight * row[k]
