"""Chooses the device that trains, and sets the number of threads."""

import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from threadpoolctl import threadpool_limits

from trainables.errors import InputError

CPU = torch.device("cpu")
GPU = torch.device("cuda")


@dataclass(frozen=True)
class Card:
    """The outcome of running a kernel on a GPU."""

    problem: str | None = None
    """Why torch cannot use it."""
    free_bytes: int = 0


def try_card(device: torch.device = GPU) -> Card:
    """Run a real kernel, since torch also calls a card available that it has no kernels for."""
    try:
        with warnings.catch_warnings(action="ignore"):
            square = torch.ones(8, 8, device=device)
            (square @ square).sum().item()
            return Card(free_bytes=torch.cuda.mem_get_info(square.device)[0])
    except Exception as error:  # torch raises AssertionError, RuntimeError and others here
        return Card(str(error).strip().partition("\n")[0] or type(error).__name__)


def try_every_card() -> Card:
    """Return the worst of this machine's cards, since a trial may be given any of them."""
    count = max(1, torch.cuda.device_count())
    cards = [try_card(torch.device("cuda", index)) for index in range(count)]
    return min(cards, key=lambda card: card.free_bytes)


def try_own_card() -> Card | None:
    """Try the card that this process would use. None if the machine shows no sign of one."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    # A torch without CUDA counts no card, so look for the driver's own program too.
    return try_card() if torch.cuda.device_count() or shutil.which("nvidia-smi") else None


def choose_device(card: Card | None, *, required: bool, say: Callable[[str], None]) -> torch.device:
    """Return the GPU if it works. If not, refuse when it is `required`, or `say` why."""
    if card and not card.problem:
        return GPU
    if required:
        why = f"torch cannot use it: {card.problem}" if card else "there is none"
        raise InputError(f"--gpus-per-trial asks for a GPU, and {why}")
    if card:
        say(f"training on the CPU, since torch cannot use the GPU: {card.problem}")
    return CPU


@contextmanager
def using_threads(cpus: float) -> Iterator[None]:
    """Run torch and NumPy on as many threads as `cpus`, which decides their last digits."""
    threads, before = max(1, int(cpus)), torch.get_num_threads()
    try:
        with threadpool_limits(threads, "blas"):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(before)
