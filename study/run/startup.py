"""Shortens a command's start."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector for large imports, and spare it their objects afterwards.

    It would search the half a million objects of torch and its like again and again, in vain.
    """
    if "torch" in sys.modules:  # a program of the user's has called, and may have garbage
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
