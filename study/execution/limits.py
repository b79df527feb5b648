"""The size of a Ray node on this machine. Run as a module, it prints options for `ray start`.

Left to itself, Ray counts the whole machine, even within a Slurm job or under `taskset`.
"""

from trainables.host.limits import available_bytes, usable_cpus

_RAYS_OWN_BYTES = 600_000_000


def memory_for_trials() -> int:
    """Return the bytes that are left for workers once Ray's own processes have started."""
    return max(available_bytes() - _RAYS_OWN_BYTES, _RAYS_OWN_BYTES)


if __name__ == "__main__":
    print(f"--num-cpus {usable_cpus()} --memory {memory_for_trials()}")
