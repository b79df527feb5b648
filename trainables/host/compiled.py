"""Where numba keeps the compiled kernels.

Left to itself, numba checks only a kernel's own file for changes, so it would run stale code after
a change to a helper in another. It also refuses to import a kernel from a read-only install when
the home folder is read-only too.
"""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

CACHE_VARIABLE = "STUDY_KERNEL_CACHE"
"""Tells the cache to local workers, which run a temporary copy of the code."""
_KERNELS = Path(__file__).parents[1] / "kernels"


@functools.cache
def cache_root() -> Path:
    """Return the first writable one of the usual places for a cache, or a temporary folder."""
    named = filter(None, map(os.environ.get, (CACHE_VARIABLE, "NUMBA_CACHE_DIR")))
    usual = [_KERNELS / "__pycache__", platformdirs.user_cache_path("recstudy")]
    for folder in [*map(Path, named), *usual]:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder.absolute()
    folder = Path(tempfile.mkdtemp(prefix="recstudy-kernels-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def use_kernel_cache() -> None:
    """Have numba cache the kernels in a folder that is named after the text of all their files."""
    from numba.core import caching

    texts = [file.read_bytes() for file in sorted(_KERNELS.glob("*.py")) if file.is_file()]
    folder = cache_root() / f"kernels-{hashlib.sha256(repr(texts).encode()).hexdigest()[:20]}"

    class Locator(caching.InTreeCacheLocator):
        def get_cache_path(self) -> str:
            return str(folder)

        @classmethod
        def from_function(cls, py_func: Any, py_file: str) -> Any:
            is_ours = Path(py_file).parent == _KERNELS
            return super().from_function(py_func, py_file) if is_ours else None

    locators: list[Any] = caching.CacheImpl._locator_classes
    locators.insert(0, Locator)
