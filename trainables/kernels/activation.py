"""NGCF's two leaky ReLUs, their sum and its dropout, in one pass each way."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.threads import over_rows

_SLOPE = np.float32(0.2)
_FIRST_POSITIVE, _SECOND_POSITIVE, _KEPT = 1, 2, 4
_LEAST = 1 << 18


def leaky_sum(first: Tensor, second: Tensor, dropout: float) -> Tensor:
    """Return the sum of the two tensors' leaky ReLUs, with this share of it dropped."""
    if kernels.compiled(first):
        return _Fused.apply(first, second, dropout)
    return F.dropout(F.leaky_relu(first, 0.2) + F.leaky_relu(second, 0.2), dropout)


def _each_share(kernel: Any, tensors: list[Tensor], *numbers: Any) -> None:
    arrays = [tensor.detach().reshape(-1).numpy() for tensor in tensors]
    over_rows(lambda part: kernel(*(a[part] for a in arrays), *numbers), len(arrays[0]), _LEAST)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, dropout: float) -> Tensor:
        out, draws = first.new_empty(first.shape), first
        if dropout:  # NumPy's raw bits come many times faster than torch's Bernoulli draws
            bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(out.numel() // 2 + 1)
            draws = torch.from_numpy(bits)
        draws = draws.detach().reshape(-1).view(torch.int32)[: out.numel()]
        ctx.flags = torch.empty(out.shape, dtype=torch.uint8)
        ctx.scale, bar = np.float32(1 / (1 - dropout)), np.int32(int(dropout * 2**32) - 2**31)
        _each_share(_forward, [first, second, draws, out, ctx.flags], bar, ctx.scale)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        by_first, by_second = gradient.new_empty(gradient.shape), gradient.new_empty(gradient.shape)
        _each_share(_backward, [gradient.contiguous(), ctx.flags, by_first, by_second], ctx.scale)
        return by_first, by_second, None


@numba.njit(cache=True, nogil=True)
def _forward(
    first: np.ndarray,
    second: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
    flags: np.ndarray,
    bar: Any,
    scale: Any,
) -> None:
    for n in range(len(out)):
        a, b, kept = first[n], second[n], draws[n] >= bar
        total = (a if a > 0 else a * _SLOPE) + (b if b > 0 else b * _SLOPE)
        out[n] = total * (scale if kept else np.float32(0))
        flags[n] = (a > 0) * _FIRST_POSITIVE | (b > 0) * _SECOND_POSITIVE | kept * _KEPT


@numba.njit(cache=True, nogil=True)
def _backward(
    gradient: np.ndarray, flags: np.ndarray, by_first: np.ndarray, by_second: np.ndarray, scale: Any
) -> None:
    for n in range(len(flags)):
        passed = gradient[n] * (scale if flags[n] & _KEPT else np.float32(0))
        by_first[n] = passed if flags[n] & _FIRST_POSITIVE else passed * _SLOPE
        by_second[n] = passed if flags[n] & _SECOND_POSITIVE else passed * _SLOPE
