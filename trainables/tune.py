"""A job as a Ray Tune trainable."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Any

import ray
import torch
from ray import tune

from trainables.cell import Cell
from trainables.host.device import CPU, GPU, using_threads
from trainables.host.memory import peak_device_memory_mb, peak_memory_mb
from trainables.worker.fitness import is_worn_out, obstacle
from trainables.worker.job import Job, Progress, Stopped
from trainables.worker.messages import Declined, Ended, Memory
from trainables.worker.watchdog import watching_worker

_SECONDS_BETWEEN_TRIES = 5
_SECONDS_BETWEEN_REPORTS = 1


class _Retired(Exception):
    """Ends this worker: Tune reuses no process whose trainable has raised."""


class Parcel:
    """A job's data in Ray's object store. Tune keeps every config, so this one can be emptied."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference

    def __deepcopy__(self, memo: Any) -> "Parcel":
        return self


def resources_of(config: Mapping[str, Any]) -> tune.PlacementGroupFactory:
    """Return what Ray must set aside for a trial."""
    return tune.PlacementGroupFactory([config["bundle"]])


def train(
    config: Mapping[str, Any], environment: Mapping[str, str], seconds_allowed: float | None
) -> None:
    """Run `config["job"]`. Its failure is reported, so a trial errs only if its worker ends."""
    job: Job = config["job"]
    # Each report carries the config back to the driver, where it would keep the data stored.
    reference, config["data"].reference = config["data"].reference, None
    os.environ.update(environment)
    # A trial without a GPU still sees every GPU, so ask Ray rather than torch.
    device = GPU if ray.get_gpu_ids() else CPU
    cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    try:
        _decline_if_unfit(job, device)
        with using_threads(cpus), watching_worker(job, job.time_limit(seconds_allowed)):
            failure = job.run(ray.get(reference), device, _Reporter(job, device))
        _report(device, Ended(failure))
    except Stopped:
        sys.exit(0)


class _Reporter:
    """Reports a job's epochs. Each report waits for the driver, so a quick cell skips some."""

    def __init__(self, job: Job, device: torch.device) -> None:
        self._may_skip = isinstance(job.work, Cell)  # the pruner judges each epoch of a trial
        self._device, self._next_report = device, 0.0

    def __call__(self, progress: Progress) -> None:
        if self._may_skip and progress.epochs > 1 and time.monotonic() < self._next_report:
            return
        _report(self._device, progress)
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS


def _decline_if_unfit(job: Job, device: torch.device) -> None:
    if is_worn_out(device):
        _report(CPU, Declined())
        raise _Retired
    if reason := obstacle(job, device):
        # Staying here keeps the slot taken, so that Ray sends the other jobs elsewhere.
        while reason:
            _report(CPU, Declined(reason))
            time.sleep(_SECONDS_BETWEEN_TRIES)
            reason = obstacle(job, device)
        raise _Retired


def _report(device: torch.device, message: Progress | Ended | Declined) -> None:
    peak = Memory(peak_memory_mb() << 20, (peak_device_memory_mb(device) or 0) << 20)
    try:
        tune.report({"message": message, "peak": peak})
    except SystemExit:  # Tune stops a trial so, and the job would take it for a plug-in's exit
        raise Stopped from None
