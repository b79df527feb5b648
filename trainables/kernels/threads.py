"""Shares a compiled kernel's rows among as many threads as torch has."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import TypeVar

import scipy.linalg  # noqa: F401 (loads the BLAS that Numba calls, so that it can be limited)
import torch
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


def over_rows(work: Callable[[slice], T], rows: int, least: int) -> list[T]:
    """Call `work` on a share of the rows in each thread, and return its answers in order.

    Each thread gets at least `least` rows. `work` must release the interpreter's lock.
    """
    threads = torch.get_num_threads()
    shares = min(threads, rows // least)
    if shares < 2:
        return [work(slice(0, rows))]
    ends = pairwise(rows * share // shares for share in range(shares + 1))
    found = list(_pool(threads).map(work, (slice(*pair) for pair in ends)))
    torch.set_num_threads(threads)  # a new thread of the pool has lowered torch's default
    return found


def one_blas_thread() -> AbstractContextManager:
    """Keep OpenBLAS from starting threads of its own inside those of `over_rows`.

    The kernels multiply with OpenBLAS, because torch's MKL leaves AVX-512 unused on AMD processors.
    """
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=_start_thread)


def _start_thread() -> None:
    """torch keeps both settings for each thread, once the thread has first asked for its own."""
    torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
