"""The mean of a loss over the blocks of a batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables import kernels


def mean_over_blocks(loss: Callable[..., Tensor], size: int, *rows: Tensor) -> Tensor:
    """Cut each of `rows`, (B, d), into blocks of `size`, and average `loss` over the blocks.

    `loss` takes stacks of equal blocks, (blocks, size, d), and returns its mean over the stack.
    A GPU gets all whole blocks in one stack. A CPU gets one at a time, which stays in its cache.
    A shorter last block counts in proportion to its length.
    """
    length = len(rows[0])
    size = min(size or length, length)
    at_once = size if kernels.compiled(rows[0]) else length - length % size
    terms = []
    for parts in zip(*(each.split(at_once) for each in rows), strict=True):
        count = len(parts[0])
        stacks = [part.unflatten(0, (-1, min(size, count))) for part in parts]
        terms.append(loss(*stacks) * (count / length))
    return torch.stack(terms).sum()
