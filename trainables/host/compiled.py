"""Finds numba a place for its compiled kernels when the package is installed read-only."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "NUMBA_CACHE_DIR"


def ensure_kernel_cache() -> None:
    """Name a writable folder, without which numba refuses even to import a cached kernel."""
    beside_source = Path(__file__).parents[1] / "kernels" / "__pycache__"
    if os.environ.get(CACHE_VARIABLE) or _is_writable(beside_source):
        return
    folder = platformdirs.user_cache_path("recstudy") / "compiled"
    if not _is_writable(folder):
        folder = Path(tempfile.mkdtemp(prefix="recstudy-compiled-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ[CACHE_VARIABLE] = str(folder)
    if numba := sys.modules.get("numba"):  # it has read its variables already
        numba.config.reload_config()


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)
