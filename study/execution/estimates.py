"""What a command will cost on this machine, from the parts' own estimates, before it runs."""

from collections.abc import Sequence

import torch

from study.display.waiting import duration
from study.execution.capacity import WORKER
from study.execution.cluster import in_job
from study.execution.resources import Resources
from trainables.errors import InputError
from trainables.host.limits import total_bytes, usable_cpus
from trainables.needs import Needs


def check_fits(name: str, needs: Needs, uses_gpu: bool, resources: Resources) -> None:
    """Refuse a method that this machine could not hold even with nothing else running."""
    if resources.address or in_job():  # other nodes may be larger, and more may join
        return
    needed, most = WORKER.host + needs.memory, total_bytes()
    if needed > most and uses_gpu and resources.gpus_per_trial != 0 and torch.cuda.is_available():
        most = max(most, torch.cuda.get_device_properties(0).total_memory)
    if needed > most:
        raise InputError(
            f"{name} needs about {_gigabytes(needed)} of memory, and this machine allows "
            f"{_gigabytes(most)}; choose smaller settings, or leave it out with --only"
        )


def describe_needs(needs: Needs) -> tuple[str, str]:
    """Return one job's time on one core, and its memory, as text for a table."""
    return duration(needs.seconds), _gigabytes(WORKER.host + needs.memory)


def describe_total(jobs: Sequence[Needs], resources: Resources) -> str:
    """Return a sentence on the time that these jobs take, and on how many run at once here."""
    seconds = sum(job.seconds for job in jobs)
    text = f"a rough estimate: {duration(seconds)} on one CPU core"
    if not jobs or resources.address or in_job():
        return text
    slots = 1 if resources.inline else max(1, int(usable_cpus() / resources.cpus_per_trial))
    slots = min(slots, resources.parallel or slots, len(jobs))
    held = sum(job.seconds * (WORKER.host + job.memory) for job in jobs)
    # The cores, the memory and the longest job each set a least time.
    wall = max(seconds / slots, held / total_bytes(), *(job.seconds for job in jobs))
    largest = _gigabytes(WORKER.host + max(job.memory for job in jobs))
    return f"{text}, or {duration(wall)} on this machine's cores; the largest needs {largest}"


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB"
