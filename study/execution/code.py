"""Keeps the code that this process started with, for workers that start later.

A researcher may edit `trainables/` or pull while a study runs. A worker that imported the files
as they are by then would store the new code's scores under the old code's keys.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import trainables
from trainables.host.compiled import CACHE_VARIABLE
from trainables.host.provenance import git_commit

_ROOT = Path(trainables.__file__).parents[1]

# Both are read on import, which is when this process gets its own version of the code.
_SOURCES = {
    file.relative_to(_ROOT): (file.read_bytes(), file.stat().st_mtime_ns)
    for file in sorted(_ROOT.glob("trainables/**/*.py"))
    if file.is_file()  # an editor's lock may be a link to nowhere
}
COMMIT = git_commit()


def write_code(folder: Path) -> None:
    """Write the package `trainables`, as it was when it was imported, into `folder`."""
    for name, (text, modified) in _SOURCES.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)
        os.utime(file, ns=(modified, modified))  # cached bytecode is valid for one time stamp


def share_caches(folder: Path) -> None:
    """Link the copy in `folder` to caches that outlast it, so that kernels are compiled once."""
    caches = _ROOT
    if elsewhere := os.environ.get(CACHE_VARIABLE):
        version = hashlib.sha256(repr(_SOURCES).encode()).hexdigest()[:20]
        caches = Path(elsewhere).absolute() / f"workers-{version}"
    for package in {name.parent for name in _SOURCES}:
        cache = caches / package / "__pycache__"
        with suppress(OSError):  # the copy then has a cache of its own
            cache.mkdir(parents=bool(elsewhere), exist_ok=True)
            (folder / package / "__pycache__").symlink_to(cache)
