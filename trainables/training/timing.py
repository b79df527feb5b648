"""Times an epoch without the costs that a process pays only once."""

import functools
import time
from collections.abc import Callable
from typing import TypeVar

import numba.core.event
import torch
import torch.nn.functional as F

from trainables.kernels import csr

T = TypeVar("T")


def timed(work: Callable[[], T], device: torch.device) -> tuple[T, float]:
    """Return the result of `work` and its seconds, minus the time to compile or load kernels."""
    _warm_up(device)
    compiling: list[float] = []
    started = time.perf_counter()
    with numba.core.event.install_timer("numba:compiler_lock", compiling.append):
        result = work()
    return result, time.perf_counter() - started - sum(compiling)


@functools.cache
def _warm_up(device: torch.device) -> None:
    """Take one step on a tiny table, so that torch imports its lazy modules and starts CUDA's.

    It uses none of the method's code and draws no random number, so no result depends on it.
    """
    table = torch.ones(2, 2, device=device, requires_grad=True)
    ids = torch.arange(2, dtype=torch.int32, device=device)
    product = csr.product(ids, ids[:1], table.new_ones(1), table)
    optimiser = torch.optim.Adam([table], fused=True)
    optimiser.zero_grad()
    (F.embedding(ids, table) @ product.T).backward(table.new_ones(2, 1))
    optimiser.step()
    table.sum().item()
