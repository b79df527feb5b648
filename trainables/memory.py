"""What this process holds, and what more it could have, as Linux reports them."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _reported_bytes(file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+) kB", Path(file).read_text(), re.MULTILINE)[0]) << 10


def forget_peak_memory() -> None:
    """A worker trains cell after cell, and each should report its own peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    with suppress(OSError):  # some sandboxes forbid it; the peak is then an upper bound
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> int:
    """Since `forget_peak_memory`, with the interpreter and its libraries."""
    return _reported_bytes("/proc/self/status", "VmHWM") >> 20


def available_bytes() -> int:
    limits = [file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if file.exists()]
    held = _reported_bytes("/proc/self/status", "VmRSS")
    left = [int(limit) - held for limit in limits if limit != "max"]
    return min([_reported_bytes("/proc/meminfo", "MemAvailable"), *left])
