"""Scales rows to unit length, in one pass forwards and one backwards."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.arithmetic import loss_kernel, normalise, normalise_backward


def unit(vectors: Tensor) -> Tensor:
    """Return the vectors along the last axis, each scaled to length 1. A zero vector stays zero."""
    if not kernels.compiled(vectors):
        return F.normalize(vectors, dim=-1)
    return _Unit.apply(vectors.flatten(0, -2)).view(vectors.shape)


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        scaled, factors = rows.new_empty(rows.shape), rows.new_empty(len(rows))
        _forward(rows.detach().contiguous().numpy(), scaled.numpy(), factors.numpy())
        ctx.save_for_backward(scaled, factors)
        return scaled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        gradient = gradient.clone(memory_format=torch.contiguous_format)
        _backward(gradient.numpy(), *(saved.detach().numpy() for saved in ctx.saved_tensors))
        return gradient


@loss_kernel
def _forward(rows: np.ndarray, scaled: np.ndarray, factors: np.ndarray) -> None:
    normalise(rows, scaled, factors)


@loss_kernel
def _backward(gradient: np.ndarray, scaled: np.ndarray, factors: np.ndarray) -> None:
    normalise_backward(gradient, scaled, factors)
