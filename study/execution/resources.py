"""The options that say where and how wide to train."""

import re
from dataclasses import dataclass

from trainables.errors import InputError

_MINUTES_IN_A_YEAR = 365 * 24 * 60


@dataclass(frozen=True)
class Resources:
    """Where and how wide to train. None of it enters a key."""

    address: str | None = None
    cpus_per_trial: float = 1
    gpus_per_trial: float | None = None
    """By default the share of a card that the trial's memory needs, if there is a usable one."""
    parallel: int | None = None
    inline: bool = False
    time_limit: float | None = None
    """The minutes after which a cell or a search trial fails."""

    def __post_init__(self) -> None:
        if not self.cpus_per_trial >= 0.01:
            raise InputError(f"--cpus-per-trial must be at least 0.01, not {self.cpus_per_trial}")
        if self.cpus_per_trial > 1 and self.cpus_per_trial % 1:
            raise InputError(f"--cpus-per-trial above 1 must be whole, not {self.cpus_per_trial}")
        if self.gpus_per_trial and not 0.01 <= self.gpus_per_trial <= 1:
            raise InputError("--gpus-per-trial must be 0, or from 0.01 to 1: a trial uses one GPU")
        if self.address and not re.fullmatch(r"auto|[^/@]+:\d+", self.address):
            raise InputError("--address takes HOST:PORT or auto; for an http:// one, use submit")
        if self.address and self.inline:
            raise InputError("--inline trains without Ray, so it takes no --address")
        if self.parallel is not None and self.parallel < 1:
            raise InputError(f"--parallel must be at least 1, not {self.parallel}")
        if self.time_limit is not None and not 0 < self.time_limit <= _MINUTES_IN_A_YEAR:
            raise InputError(
                f"--time-limit must be above 0 minutes and at most a year, not {self.time_limit}"
            )

    @property
    def seconds_allowed(self) -> float | None:
        """The time limit in seconds."""
        return self.time_limit * 60 if self.time_limit else None
