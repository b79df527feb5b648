"""The mean of a loss over the blocks of a batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables import kernels

_SCORES_IN_CACHE = 1 << 18


def mean_over_blocks(loss: Callable[..., Tensor], size: int, *rows: Tensor) -> Tensor:
    """Cut each of `rows`, (B, d), into blocks of `size`, and average `loss` over the blocks.

    `loss` takes stacks of equal blocks, (blocks, size, d), and returns its mean over the stack.
    A GPU gets all whole blocks in one stack. A CPU gets as many as stay in its cache.
    A shorter last block counts in proportion to its length.
    """
    length = len(rows[0])
    size = min(size or length, length)
    whole = length - length % size
    at_once = max(1, _SCORES_IN_CACHE // size**2) * size if kernels.compiled(rows[0]) else whole
    counts = [min(at_once, whole - first) for first in range(0, whole, at_once)]
    counts += [length - whole] if whole < length else []
    terms = []
    for parts in zip(*(each.split(counts) for each in rows), strict=True):
        count = len(parts[0])
        stacks = [part.unflatten(0, (-1, min(size, count))) for part in parts]
        terms.append(loss(*stacks) * (count / length))
    return torch.stack(terms).sum()
