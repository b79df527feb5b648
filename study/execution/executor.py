"""Starts Ray only when there is something to train."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from study.execution.cluster import local_ray
from study.execution.inline import inline_device, run_inline
from study.execution.queue import Queue
from study.options import Resources


class Executor(ExitStack):
    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self._resources = resources
        self._run: Callable[[Queue], None] | None = None

    def start(self) -> Callable[[Queue], None]:
        """Raises `InputError` if the trials could never run."""
        self._run = self._run or self._connect()
        return self._run

    def run(self, queue: Queue) -> None:
        if queue.total:
            self.start()(queue)

    def _connect(self) -> Callable[[Queue], None]:
        resources = self._resources
        if resources.inline:
            inline_device(resources)
            return partial(run_inline, resources=resources)
        self.enter_context(local_ray())
        from study.execution.tuner import lay_out, run_queue

        return partial(run_queue, layout=lay_out(resources), home=os.environ.get("HOME"))
