"""Files of tensors: a model's weights, and the checkpoint from which a stage resumes."""

import logging
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from trainables.host.device import CPU
from trainables.storage.files import replacing

_ALWAYS_SAVED_BYTES = 4 << 20
_SHARE_OF_TIME = 0.05
"""How much of the training time may go to saving a checkpoint that is larger than that."""


class Checkpoint:
    """The saved state of a stage in progress."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._next_save = 0.0

    def read(self) -> dict[str, Any] | None:
        """Return the saved state, or None if there is none or it is damaged."""
        if not self.path.exists():
            return None
        if not is_whole(self.path):
            logging.getLogger(__name__).warning(
                "%s is cut short or damaged, so its stage starts again", self.path
            )
            return None
        return load_tensors(self.path)

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed since the last save to pay for another."""
        return time.monotonic() >= self._next_save

    def write(self, state: Mapping[str, Any], *, durable: bool = False) -> None:
        """Save `state`. A power cut costs only time, so by default the file is not synced."""
        started = time.monotonic()
        save_tensors(state, self.path, durable=durable)
        if self.path.stat().st_size > _ALWAYS_SAVED_BYTES:
            self._next_save = started + (time.monotonic() - started) / _SHARE_OF_TIME


def save_tensors(state: Mapping[str, Any], path: Path, *, durable: bool = True) -> None:
    """Write `state` straight to its file, with no copy in memory."""
    with replacing(path, durable=durable) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # torch reports a full disk as an obscure error about the file's position.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def load_tensors(path: Path) -> dict[str, Any]:
    """Read a saved state onto the CPU, where optimisers expect their step counts to stay."""
    return torch.load(path, map_location=CPU, weights_only=True)


def is_whole(path: Path) -> bool:
    """Return whether a file of tensors is complete and passes its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
