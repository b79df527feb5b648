"""The process that trains: its generators, its allocator, and what to record about it."""

import ctypes
import functools
import os
import platform
import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy
import torch

COMMIT_VARIABLE = "STUDY_GIT_COMMIT"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def seed_everything(*entropy: int) -> np.random.Generator:
    rng = np.random.default_rng(entropy)
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return rng


@contextmanager
def tuned_for_training() -> Iterator[None]:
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


@functools.cache
def git_commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if COMMIT_VARIABLE in os.environ or not (checkout / ".git").exists():
        return os.environ.get(COMMIT_VARIABLE) or None
    command = "git describe --always --dirty --abbrev=40 --exclude='*'"
    found = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
    return found.stdout.strip() or None


def provenance(device: torch.device) -> dict[str, Any]:
    cuda = device.type == "cuda"
    return {
        "git_commit": git_commit(),
        "versions": {
            "python": platform.python_version(),
            **{library.__name__: str(library.__version__) for library in (torch, np, scipy, numba)},
        },
        "hardware": {
            "device": torch.cuda.get_device_name(device) if cuda else "cpu",
            "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "threads": torch.get_num_threads(),
        },
    }
