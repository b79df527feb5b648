"""The cores and memory that this process may use, within its affinity and its control groups.

Slurm, systemd and containers set their limits on nested control groups, and Ray reads only the
outermost one.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

_MEMORY_LIMITS = {"memory.max": "anon", "memory.high": "anon", "memory.limit_in_bytes": "total_rss"}
"""Each file that holds a limit, and the name in `memory.stat` of what cannot be dropped."""


def usable_cpus() -> int:
    """Count the cores that this process may keep busy."""
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS has none
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, min([cores, *_cpu_quotas()]))


def total_bytes() -> int:
    """Return the memory that this process could have if nothing else were running."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def available_bytes() -> int:
    """Return how much more memory this process can have now."""
    left = [limit - used for limit, used in _memory_limits()]
    return max(0, min([psutil.virtual_memory().available, *left]))


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and of those that contain it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 has a tree for each controller. Version 2 has one tree, and names none.
        tree = CGROUPS / controller if controllers else CGROUPS
        own = Path(path.lstrip("/"))
        yield from (tree / group for group in [own, *own.parents])


def _words(file: Path) -> list[str]:
    return file.read_text().split() if os.access(file, os.R_OK) else []


def _cpu_quotas() -> Iterator[int]:
    for group in _groups("cpu"):
        version_1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or version_1:
            case [quota, period] if quota.isdigit():  # no limit is "max" or -1
                yield int(quota) // int(period)


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Yield each limit, and how much of it is in use."""
    for group in _groups("memory"):
        for file, in_use in _MEMORY_LIMITS.items():
            match _words(group / file):
                case [limit] if limit.isdigit():
                    words = _words(group / "memory.stat")
                    counts = dict(zip(words[::2], words[1::2], strict=True))
                    yield int(limit), int(counts.get(in_use, 0))
