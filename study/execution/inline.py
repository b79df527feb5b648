"""Runs a queue's jobs one by one in this process: for a debugger, or a host without Ray."""

from functools import partial

import torch

from study.execution.progress import Display
from study.execution.queue import Queue
from study.planning.options import Resources
from trainables.errors import InputError
from trainables.worker.job import Job, Report


class _Stopped(BaseException):
    """Not an `Exception`, which the job would take for its own failure."""


def inline_device(resources: Resources) -> torch.device:
    if resources.gpus_per_trial and not torch.cuda.is_available():
        raise InputError("--gpus-per-trial asks for a GPU, and torch sees none")
    use_gpu = torch.cuda.is_available() and resources.gpus_per_trial != 0
    return torch.device("cuda" if use_gpu else "cpu")


def run_inline(queue: Queue, resources: Resources) -> None:
    device = inline_device(resources)
    torch.set_num_threads(max(1, int(resources.cpus_per_trial)))
    with Display(queue.title, queue.total) as display:

        def on_report(job: Job, report: Report) -> None:
            display.update(job, report)
            if queue.should_stop(job, report):
                raise _Stopped

        while job := queue.take():
            try:
                failure = job.run(queue.data[job.work.data_hash], device, partial(on_report, job))
            except _Stopped:
                failure = None
            display.end(job, queue.finish(job, failure), failure)
