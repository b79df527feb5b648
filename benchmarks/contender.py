"""One contender of a comparison, in a process of its own, timing what it is asked for.

The peers' environment runs this too, so it imports nothing of recstudy.
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

BATCH, WIDTH = 2048, 64


@dataclass(frozen=True)
class Task:
    """What every contender gets."""

    train: np.ndarray
    test: np.ndarray
    """Both are (2, pairs): users above items, sorted."""
    n_users: int
    n_items: int
    layers: int
    device: torch.device


Actions = dict[str, Callable[[], object]]
"""`step`, and any of `evaluate`, `sample` and `save`."""


def seconds_of(action: Callable[[], object], at_least: float) -> float:
    """Return the mean time of as many calls as fill `at_least` seconds.

    One CPU thread is timed by its CPU time, which other work on the machine disturbs less.
    """
    on_gpu = torch.cuda.is_initialized()
    clock = time.perf_counter if on_gpu or torch.get_num_threads() > 1 else time.process_time
    started, calls = clock(), 0
    while not calls or clock() - started < at_least:
        action()
        calls += 1
    if on_gpu:
        torch.cuda.synchronize()
    return (clock() - started) / calls


def serve(maker: str, data: str, layers: str, threads: str, device: str) -> None:
    """Build the contender, then answer each line of the standard input with a measurement."""
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    arrays, (module, name) = np.load(data), maker.split(":")
    n_users, n_items = arrays["shape"].tolist()
    task = Task(
        arrays["train"], arrays["test"], n_users, n_items, int(layers), torch.device(device)
    )
    actions: Actions = getattr(importlib.import_module(module), name)(task)
    actions["step"]()
    print(json.dumps(list(actions)), file=answers, flush=True)
    for request in map(str.strip, sys.stdin):
        if request == "memory" and torch.cuda.is_initialized():
            answer = torch.cuda.max_memory_allocated() / 2**20
        elif request == "memory":
            status = Path("/proc/self/status").read_text()
            answer = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024
        else:
            answer = seconds_of(actions[request], at_least=1)
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
