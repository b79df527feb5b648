"""Timing in turns, and in a process of one's own."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch


def median_seconds(
    contenders: Mapping[str, tuple[Callable[[], object], int]], rounds: int
) -> dict[str, float]:
    """Time each (function, calls a round) in turns, so that a busy spell slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for function, _ in contenders.values():
        function()
    for _ in range(rounds):
        for name, (function, calls) in contenders.items():
            started = time.perf_counter()
            for _ in range(calls):
                function()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name].append((time.perf_counter() - started) / calls)
    return {name: statistics.median(times) for name, times in seconds.items()}


def alone(function: Callable, *arguments: Any) -> Any:
    """Call `function` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
