"""What a result records about the code and the machine that made it."""

import functools
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy
import torch

COMMIT_VARIABLE = "STUDY_GIT_COMMIT"
"""Tells the commit to a worker or a job, whose copy of the code is no git checkout."""


@functools.cache
def git_commit() -> str | None:
    """Return the checkout's commit as it was at the first call, or None without a checkout."""
    checkout = Path(__file__).parents[2]
    if COMMIT_VARIABLE in os.environ or not (checkout / ".git").exists():
        return os.environ.get(COMMIT_VARIABLE) or None
    command = "git describe --always --dirty --abbrev=40 --exclude='*'"
    found = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
    return found.stdout.strip() or None


def provenance(device: torch.device) -> dict[str, Any]:
    """Return the commit, the libraries' versions and the hardware."""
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
