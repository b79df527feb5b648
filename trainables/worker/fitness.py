"""Decides whether a worker process may take another job."""

import os
import socket

import torch

from trainables.host.device import GPU, try_card
from trainables.host.memory import forget_peak_memory, left_over_bytes
from trainables.worker.job import Job

# The libraries that a first job loads stay in memory, and CUDA's are large.
_LEFT_OVER_ALLOWED = {"cpu": 300e6, "cuda": 1500e6}
_LEFT_ON_CARD_ALLOWED = 300e6


def is_worn_out(device: torch.device) -> bool:
    """Tell whether earlier jobs have leaked memory here, or broken the CUDA context."""
    has_used_card = device == GPU and torch.cuda.is_initialized()
    if has_used_card and try_card().problem:
        return True
    forget_peak_memory()
    if has_used_card:
        torch.cuda.empty_cache()  # other workers share the card
        if torch.cuda.memory_allocated() > _LEFT_ON_CARD_ALLOWED:
            return True
    return left_over_bytes() > _LEFT_OVER_ALLOWED[device.type]


def obstacle(job: Job, device: torch.device) -> str | None:
    """Return why this machine cannot run the job, if it cannot. The driver has made its folder."""
    if not os.access(job.folder.path, os.W_OK):
        return f"node {socket.gethostname()} cannot write to {job.results}"
    if device == GPU and (problem := try_card().problem):
        return f"node {socket.gethostname()} cannot use its GPU: {problem}"
    return None
