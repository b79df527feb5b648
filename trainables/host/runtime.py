"""Sets up the process that trains: its random generators and its allocator."""

import ctypes
import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def seed_everything(*entropy: int) -> np.random.Generator:
    """Seed Python, NumPy and torch from `entropy`, and return a generator seeded likewise."""
    rng = np.random.default_rng(entropy)
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return rng


@contextmanager
def tuned_for_training() -> Iterator[None]:
    """Keep large buffers in the allocator, and treat denormal floats as zero."""
    if platform.libc_ver()[0] == "glibc":
        # By default each table-sized buffer goes back to the system and is faulted in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 28)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
    # Weight decay drives unused rows towards denormals, which are many times slower.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
