"""Trains in this process: for a debugger, a notebook, or a machine without Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from study.display.console import messages
from study.execution.progress import Display
from study.execution.queue import Queue
from study.execution.resources import Resources
from trainables.host.device import CPU, GPU, choose_device, try_own_card, using_threads
from trainables.method import Method
from trainables.worker.job import Job, Progress, Stopped
from trainables.worker.watchdog import interrupting_after


def inline_device(resources: Resources) -> torch.device:
    """Return the device that `resources` and this machine allow."""
    if resources.gpus_per_trial == 0:
        return CPU
    required = resources.gpus_per_trial is not None
    return choose_device(try_own_card(), required=required, say=messages.print)


@contextmanager
def training_device(resources: Resources, method: Method) -> Iterator[torch.device]:
    """Yield the device that a study would train `method` on, with a study's number of threads."""
    device = inline_device(resources) if method.uses_gpu else CPU
    with using_threads(resources.cpus_per_trial):
        yield device


def run_inline(queue: Queue, resources: Resources, device: torch.device) -> torch.device:
    """Run the jobs one by one. Return the device to go on with, since a job can break a GPU."""
    with using_threads(resources.cpus_per_trial), Display.of(queue) as display:

        def listener(job: Job, progress: Progress) -> None:
            display.update(job, progress)
            queue.record(job, progress)
            if queue.should_stop(job):
                raise Stopped

        while job := queue.take():
            data, place = queue.load_data(job), device if job.uses_gpu else CPU
            try:
                with interrupting_after(job.time_limit(resources.seconds_allowed)):
                    failure = job.run(data, place, partial(listener, job))
            except Stopped:
                failure = None
            display.end(job, queue.finish(job, failure), failure)
            if failure and place == GPU:
                device = inline_device(resources)
    return device
