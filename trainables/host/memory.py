"""What this process holds, and what more it could have, as Linux reports them."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = {
    Path("/sys/fs/cgroup/memory.max"): "anon",
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"): "total_rss",
}
"""Each version's limit, and its name for what is in use and cannot be dropped."""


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
    """The machine's, or less within a container's limit."""
    free = [_reported_bytes("/proc/meminfo", "MemAvailable")]
    for file, name in _CONTAINER_LIMITS.items():
        if file.exists() and (limit := file.read_text().strip()) != "max":
            held = dict(map(str.split, file.with_name("memory.stat").read_text().splitlines()))
            free.append(int(limit) - int(held[name]))
    return min(free)
