"""Runs queues of jobs, in this process or on Ray."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from study.display.console import messages
from study.execution.capacity import Capacity
from study.execution.cluster import in_job, joined_ray, local_ray
from study.execution.code import COMMIT
from study.execution.inline import inline_device, run_inline
from study.execution.queue import Queue
from study.execution.resources import Resources
from trainables.host.device import GPU, choose_device
from trainables.host.provenance import COMMIT_VARIABLE


class Executor(ABC):
    """Runs one queue after another. It starts nothing until there is something to train."""

    def __init__(self) -> None:
        self._is_started = False

    def start(self) -> None:
        """Get ready to train, or raise `InputError` if no job could ever run."""
        if not self._is_started:
            self._start()
            self._is_started = True

    def run(self, queue: Queue) -> None:
        """Run the queue's jobs until each has finished or failed."""
        if queue.total:
            self.start()
            self._run(queue)

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _run(self, queue: Queue) -> None: ...


@contextmanager
def executor_for(resources: Resources, results: Path) -> Iterator[Executor]:
    """Yield the executor that `resources` asks for, and shut down any Ray that it started."""
    with ExitStack() as cleanup:
        yield _Inline(resources) if resources.inline else _OnRay(resources, results, cleanup)


class _Inline(Executor):
    _device: torch.device

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self._resources = resources

    def _start(self) -> None:
        self._device = inline_device(self._resources)

    def _run(self, queue: Queue) -> None:
        self._device = run_inline(queue, self._resources, self._device)


class _OnRay(Executor):
    _capacity: Capacity

    def __init__(self, resources: Resources, results: Path, cleanup: ExitStack) -> None:
        super().__init__()
        self._resources, self._results, self._cleanup = resources, results, cleanup
        self._address = resources.address or ("auto" if in_job() else None)

    def _start(self) -> None:
        self._cleanup.enter_context(joined_ray(self._address) if self._address else local_ray())
        from study.execution.nodes import check_shared, live_nodes, try_cards

        capacity = Capacity(self._resources, live_nodes())
        capacity.check()
        if self._address:
            check_shared(self._results, capacity.able_nodes())
        gpus = self._resources.gpus_per_trial
        card = None if gpus == 0 else try_cards(capacity.able_nodes())
        on_gpu = choose_device(card, required=bool(gpus), say=messages.print) == GPU
        card_bytes = card.free_bytes if card and on_gpu else 0
        self._capacity = Capacity(self._resources, capacity.nodes, card_bytes)

    def _run(self, queue: Queue) -> None:
        from study.execution.tuner import run_queue

        environment = {COMMIT_VARIABLE: COMMIT or ""}
        if not self._address:
            environment["HOME"] = str(Path.home())  # a local Ray runs in a private one
        run_queue(queue, self._capacity, environment)
