"""Tells how long something will still take."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from study.display.console import messages

T = TypeVar("T")
_SECONDS_BEFORE_FIRST_LINE = 2.0
_LONGEST_SILENCE = 30.0


def duration(seconds: float) -> str:
    """Return a time in one rounded unit, such as `3 min`."""
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


class Pace:
    """Estimates the time left, from how long the work that is done has taken."""

    def __init__(self, work: float) -> None:
        self._work, self._done = work, 0.0
        self._started = self._latest = time.monotonic()

    def advance(self, work: float = 1) -> None:
        """Count this much work as done."""
        self._done += work
        self._latest = time.monotonic()

    def __str__(self) -> str:
        """Return `about 3 min left`, or nothing before the first step and after the last."""
        if not 0 < self._done < self._work * (1 - 1e-9):
            return ""
        end = self._started + (self._latest - self._started) * self._work / self._done
        return f"about {duration(end - time.monotonic())} left"


def counted(items: Sequence[T], title: str) -> Iterator[T]:
    """Yield the items. If that is slow, print the count and the time left, ever more rarely."""
    pace, pause = Pace(len(items)), _SECONDS_BEFORE_FIRST_LINE
    next_line = time.monotonic() + pause
    for count, item in enumerate(items, start=1):
        yield item
        pace.advance()
        if count < len(items) and time.monotonic() >= next_line:
            messages.print(f"{title}: {count:,} of {len(items):,}, {pace}")
            pause = min(2 * pause, _LONGEST_SILENCE)
            next_line = time.monotonic() + pause
