"""Starts Ray only when there is something to train."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from study.execution.cluster import check_shared, in_job, joined_ray, local_ray
from study.execution.inline import inline_device, run_inline
from study.execution.queue import Queue
from study.planning.options import Resources
from trainables.host.runtime import COMMIT_VARIABLE, git_commit
from trainables.method.plugins import Source
from trainables.worker.shipping import Shipment


class Executor(ExitStack):
    def __init__(self, resources: Resources, results: Path, plugins: Iterable[Source]) -> None:
        super().__init__()
        self._resources, self._results, self._plugins = resources, results, plugins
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
        address = resources.address or ("auto" if in_job() else None)
        self.enter_context(joined_ray(address) if address else local_ray())
        from study.execution.tuner import lay_out, run_queue

        layout, shipment = lay_out(resources), None
        environment = {COMMIT_VARIABLE: git_commit() or ""}
        if address:
            check_shared(self._results, layout.nodes)
            shipment = Shipment.of(self._plugins)
        else:
            environment["HOME"] = str(Path.home())  # a local Ray runs in a private one
        return partial(run_queue, layout=layout, shipment=shipment, environment=environment)
