"""What a worker tells the driver, besides a job's progress."""

from dataclasses import dataclass

from trainables.worker.failure import Failure


@dataclass(frozen=True)
class Memory:
    """What one worker process holds, in bytes."""

    host: float = 0
    card: float = 0


@dataclass(frozen=True)
class Ended:
    """The job has finished, or has failed."""

    failure: Failure | None


@dataclass(frozen=True)
class Declined:
    """The worker has not started the job, which should go to another."""

    obstacle: str | None = None
    """What is wrong with its machine. None if a new process there would do."""
