"""Measures the memory of one cell, in a process that trains many."""

import ctypes
import gc
import platform
import re
import threading
import time
from pathlib import Path

import psutil
import torch

from trainables.host.limits import available_bytes

__all__ = [
    "available_bytes",
    "forget_peak_memory",
    "left_over_bytes",
    "peak_device_memory_mb",
    "peak_memory_mb",
]

PROCESS = Path("/proc/self")
_WORTH_COLLECTING = 100e6
_SECONDS_BETWEEN_SAMPLES = 0.02


class _Meter:
    """The peak of this process's resident memory, and what earlier cells left in it."""

    def __init__(self) -> None:
        self.left_over = 0
        self._before_any_cell: int | None = None
        self._sampled_peak: int | None = None

    def reset(self) -> None:
        held = _trimmed_bytes()
        if self._before_any_cell is None:
            self._before_any_cell = held
        # A full collection takes longer than a small cell does.
        if held - self._before_any_cell > self.left_over + _WORTH_COLLECTING:
            gc.collect()
            held = _trimmed_bytes()
        self.left_over = max(0, held - self._before_any_cell)
        try:
            (PROCESS / "clear_refs").write_text("5")  # resets Linux's own record of the peak
        except OSError:
            self._sample_from_now()

    def peak(self) -> int:
        if self._sampled_peak is None and PROCESS.exists():
            status = (PROCESS / "status").read_text()
            return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) << 10
        return max(self._sampled_peak or 0, _resident_bytes())

    def _sample_from_now(self) -> None:
        """Watch the memory from a thread, on macOS and in sandboxes that keep no peak."""
        is_first = self._sampled_peak is None
        self._sampled_peak = _resident_bytes()
        if is_first:
            threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_SAMPLES)
            resident = _resident_bytes()
            if resident > (self._sampled_peak or 0):
                self._sampled_peak = resident


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def _trimmed_bytes() -> int:
    """Give freed memory back to the system, and return what is held apart from mapped files."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


_meter = _Meter()


def forget_peak_memory() -> None:
    """Start measuring a new cell."""
    _meter.reset()
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()


def left_over_bytes() -> int:
    """Return what earlier cells had left in this process at the last `forget_peak_memory`."""
    return _meter.left_over


def peak_memory_mb() -> int:
    """Return the peak since `forget_peak_memory`, with the interpreter but not earlier cells."""
    return (_meter.peak() - _meter.left_over) >> 20


def peak_device_memory_mb(device: torch.device) -> int | None:
    """Return the peak of the tensors on a GPU since `forget_peak_memory`. None for the CPU."""
    return torch.cuda.max_memory_allocated(device) >> 20 if device.type == "cuda" else None
