"""Ends a job at its time limit, and finds out why a worker process died.

Ray does not say which signal killed a worker. So Python's fault handler writes the signal and the
stack into the job's folder, and the driver reads them there.
"""

import faulthandler
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainables.errors import Fault
from trainables.worker.failure import OVER_TIME, Failure
from trainables.worker.job import Job

_AT_ONCE = 0.01
"""The seconds of a limit that has passed already. A timer takes 0 for none."""
_SIGNALS = {
    "Aborted": "SIGABRT",
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating": "SIGFPE",
}


class TimeLimit(Fault):
    """A job ran for longer than the user allowed."""


@contextmanager
def watching_worker(job: Job, seconds: float | None) -> Iterator[None]:
    """Log a fatal signal, and end the whole process after `seconds`, even within compiled code."""
    with job.folder.crash_log.open("w") as log:
        faulthandler.enable(log, all_threads=False)
        if seconds is not None:
            faulthandler.dump_traceback_later(max(seconds, _AT_ONCE), exit=True, file=log)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()


def cause_of_death(job: Job) -> Failure | None:
    """Read the job's crash log. None if it is empty, as after SIGKILL or the loss of a node."""
    log = ""
    with suppress(OSError):
        log = job.folder.crash_log.read_text(errors="replace")
    frames = [(Path(file), line) for file, line in re.findall(r'File "(.*)", line (\d+)', log)]
    own = [(file, line) for file, line in frames if file in job.work.method.plugin_files]
    where = f"{own[0][0].name}, line {own[0][1]}: " if own else ""
    if log.startswith("Timeout"):
        return Failure(f"{where}{TimeLimit.__name__}: {OVER_TIME}", transient=True)
    for words, name in _SIGNALS.items():
        if log.startswith(f"Fatal Python error: {words}"):
            return Failure(f"{where}{name}, which ended its worker", transient=True)
    return None


@contextmanager
def interrupting_after(seconds: float | None) -> Iterator[None]:
    """Raise `TimeLimit` in this thread after `seconds`, for a process that has to live on.

    Only the main thread gets signals, so in any other there is no limit.
    """
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise TimeLimit(OVER_TIME)

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, _AT_ONCE))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
