"""Joins a compiled loss, which finds its value and its gradients in one pass, to autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Kernel = Callable[..., tuple[float, Sequence[np.ndarray]]]
"""Arrays -> the loss, and its gradient by each array."""


def fused(kernel: Kernel, *inputs: Tensor) -> Tensor:
    """Return the kernel's loss on these CPU tensors, as a tensor that autograd can follow."""
    return _Fused.apply(kernel, *inputs)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, *inputs: Tensor) -> Tensor:
        loss, gradients = kernel(*(each.detach().contiguous().numpy() for each in inputs))
        ctx.save_for_backward(*map(torch.from_numpy, gradients))
        return inputs[0].new_tensor(loss)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if upstream == 1:  # the usual case, and a pass over memory fewer
            return None, *ctx.saved_tensors
        return None, *(gradient * upstream for gradient in ctx.saved_tensors)
