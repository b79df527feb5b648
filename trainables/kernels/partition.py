"""The denominator of a softmax over many keys, without holding all its scores at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from trainables import kernels

_SCORES_AT_ONCE, _LEAST_ROWS = 1 << 18, 128
_SCORES_AT_ONCE_ON_A_GPU = 1 << 27


def log_partition(queries: Tensor, keys: Tensor) -> Tensor:
    """Return `log sum_b exp(queries[a] . keys[b])` for each query a."""
    return _LogPartition.apply(queries, keys)


def _tiles(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield some of the queries' rows at a time, with their scores for every key."""
    at_once = _SCORES_AT_ONCE if kernels.on_host(keys.device) else _SCORES_AT_ONCE_ON_A_GPU
    height = max(_LEAST_ROWS, at_once // len(keys))
    for first in range(0, len(queries), height):
        rows = slice(first, first + height)
        yield rows, queries[rows] @ keys.T


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor) -> Tensor:
        logs = queries.new_empty(len(queries))
        for rows, scores in _tiles(queries, keys):
            peaks = scores.amax(1)
            logs[rows] = scores.sub_(peaks[:, None]).exp_().sum(1).log() + peaks
        ctx.save_for_backward(queries, keys, logs)
        return logs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        queries, keys, logs = ctx.saved_tensors
        by_queries = torch.empty_like(queries)
        by_keys = torch.zeros_like(keys) if ctx.needs_input_grad[1] else None
        for rows, scores in _tiles(queries, keys):
            softmax = scores.sub_(logs[rows, None]).exp_()
            by_queries[rows] = softmax @ keys * gradient[rows, None]
            if by_keys is not None:
                by_keys.addmm_(softmax.T, queries[rows] * gradient[rows, None])
        return by_queries, by_keys
