"""Decides which job starts next and with what resources, and what follows when one goes wrong.

Nothing here knows Ray. `tuner.py` passes Tune's events on to a `Dispatcher`.
"""

import math
import time
from collections import Counter
from contextlib import suppress

from study.display.console import messages
from study.execution.capacity import GPU_WORKER, WORKER, Capacity, Request
from study.execution.progress import Display
from study.execution.queue import Queue
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress
from trainables.worker.messages import Memory
from trainables.worker.watchdog import cause_of_death

RETRIES = 3
_SAFETY_MARGIN = 1.1
_SECONDS_OF_PATIENCE = 120


class Dispatcher:
    """Starts as many of a queue's jobs as the cores and the memory hold."""

    def __init__(self, queue: Queue, display: Display, capacity: Capacity) -> None:
        self.capacity = capacity
        """Replaced when nodes join or leave."""
        self.fault: str | None = None
        """Why the remaining jobs were given up, if they were."""
        self._queue, self._display = queue, display
        self._waiting: list[Job] = []
        self._running: dict[Job, Request] = {}
        self._started: set[Job] = set()
        self._deaths: Counter[Job] = Counter()
        self._needs_whole_node: set[Job] = set()
        self._underestimates: dict[tuple[str, str], Memory] = {}
        self._obstacles: set[str] = set()
        self._blocked_since: float | None = None

    def is_done(self) -> bool:
        """Tell whether nothing runs and nothing more will."""
        return bool(self.fault) or not (self._running or self._waiting or self._take())

    def is_stranded(self) -> bool:
        """Tell whether a job waits for a kind of node that has left."""
        nodes = self.capacity.nodes
        return any(not any(map(request.fits, nodes)) for request in self._running.values())

    def next_job(self) -> tuple[Job, Request] | None:
        """Return the first job that has room now, with what to ask Ray for."""
        parallel = self.capacity.resources.parallel
        slots = parallel or max(1, self.capacity.slots)
        if len(self._running) >= slots:
            return None
        place = 0
        # Looking a little ahead lets small jobs pass a large one that has to wait.
        while place < len(self._waiting) or (place < max(4, slots) and self._take()):
            job = self._waiting[place]
            request = self.capacity.request(self._memory(job))
            # With --parallel, jobs wait inside Ray, where an autoscaler sees them.
            has_room = parallel or self.capacity.has_room([*self._running.values(), request])
            if has_room or not self._running:
                self._waiting.remove(job)
                self._running[job] = request
                return job, request
            place += 1
        return None

    def progressed(self, job: Job, progress: Progress) -> bool:
        """Record an epoch, and return whether the job should stop here."""
        self._started.add(job)
        self._blocked_since = None
        self._display.update(job, progress)
        self._queue.record(job, progress)
        return self._queue.should_stop(job)

    def measured(self, job: Job, peak: Memory) -> None:
        """Raise the estimates for the job's method on its data, if its peak was above them."""
        estimate, known = self._estimate(job), self._underestimates.get(_kind(job), Memory())
        card = peak.card + GPU_WORKER.card if peak.card else 0
        self._underestimates[_kind(job)] = Memory(
            max(known.host, peak.host * _SAFETY_MARGIN - estimate.host),
            max(known.card, card * _SAFETY_MARGIN - estimate.card),
        )

    def ended(self, job: Job, failure: Failure | None) -> None:
        """Finish a job. One that ran out of memory beside others is first tried alone."""
        was_alone = self._running[job] == self.capacity.request(self._whole_node(job))
        has_company = self.capacity.slots > 1 and self.capacity.resources.parallel != 1
        may_fit_alone = has_company and not was_alone and job not in self._needs_whole_node
        if failure and failure.out_of_memory and may_fit_alone:
            messages.print(f"{job.title}: memory ran out; it will go on with a machine to itself")
            self._needs_whole_node.add(job)
            self._put_back(job)
            return
        with suppress(OSError):
            job.folder.crash_log.unlink()
        self._finish(job, failure)

    def died(self, job: Job, error: str | None = None) -> None:
        """Try a job again whose worker has died, or fail it with the cause."""
        self._deaths[job] += 1
        cause = Failure(error, transient=True) if error else cause_of_death(job)
        retries = RETRIES if cause is None else 0 if cause.over_time else 1
        if self._deaths[job] <= retries:
            messages.print(f"{job.title}: its worker died; going on from its checkpoint")
            self._put_back(job)
            return
        killed = (
            f"a worker that died {self._deaths[job]} times without a word, as after SIGKILL when "
            "memory runs out; the last time it had a machine to itself"
        )
        self._finish(job, job.failed(cause or Failure(killed, transient=True)))

    def declined(self, job: Job) -> None:
        """Take back a job that its worker did not start."""
        self._put_back(job)

    def obstructed(self, obstacle: str) -> None:
        """Hear of a node that cannot train, and give up if no other has trained for a while."""
        if obstacle not in self._obstacles:
            self._obstacles.add(obstacle)
            messages.print(f"{obstacle}; it gets no work until that is mended")
        if self._started:
            return
        self._blocked_since = self._blocked_since or time.monotonic()
        if time.monotonic() - self._blocked_since > _SECONDS_OF_PATIENCE:
            self.fault = obstacle

    def _take(self) -> bool:
        if job := self._queue.take():
            # A worker that sees this folder is on the shared disk.
            job.folder.path.mkdir(parents=True, exist_ok=True)
            job.folder.crash_log.unlink(missing_ok=True)
            self._waiting.append(job)
        return job is not None

    def _put_back(self, job: Job) -> None:
        del self._running[job]
        self._started.discard(job)
        self._display.pause(job)
        self._waiting.insert(0, job)

    def _finish(self, job: Job, failure: Failure | None) -> None:
        del self._running[job]
        self._started.discard(job)
        self._display.end(job, self._queue.finish(job, failure), failure)

    def _is_on_gpu(self, job: Job) -> bool:
        return job.uses_gpu and self.capacity.card_bytes > 0

    def _estimate(self, job: Job) -> Memory:
        if self._is_on_gpu(job):  # a model is built on the CPU, and then moved
            return Memory(GPU_WORKER.host + job.needs.memory, GPU_WORKER.card + job.needs.memory)
        return Memory(WORKER.host + job.needs.memory)

    def _whole_node(self, job: Job) -> Memory:
        return Memory(math.inf, math.inf if self._is_on_gpu(job) else 0)

    def _memory(self, job: Job) -> Memory:
        """Return the corrected estimate, doubled for each death, which memory may have caused."""
        if job in self._needs_whole_node or self._deaths[job] >= RETRIES:
            return self._whole_node(job)
        estimate, more = self._estimate(job), self._underestimates.get(_kind(job), Memory())
        host = (estimate.host + more.host) * 2 ** self._deaths[job]
        return Memory(host, estimate.card + more.card)


def _kind(job: Job) -> tuple[str, str]:
    return job.work.method.name, job.work.data_hash
