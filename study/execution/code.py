"""Keeps the code that this process started with, for workers that start later.

A researcher may edit `trainables/` or pull while a study runs. A worker that imported the files
as they are by then would store the new code's scores under the old code's keys.
"""

import hashlib
from pathlib import Path

import trainables
from trainables.host.provenance import git_commit

_ROOT = Path(trainables.__file__).parents[1]

# These are read on import, which is when this process gets its own version of the code.
_SOURCES = {
    file.relative_to(_ROOT): file.read_bytes()
    for file in sorted(_ROOT.glob("trainables/**/*.py"))
    if file.is_file()  # an editor's lock may be a link to nowhere
}
COMMIT = git_commit()
_DRAWING_FILES = ("**/*.py", "**/*.html", "**/*.css", "display/*.toml")
CODE_VERSION = hashlib.sha256(
    b"".join(_SOURCES.values())
    + b"".join(
        file.read_bytes()
        for package in ("study", "search_spaces")
        for pattern in _DRAWING_FILES
        for file in sorted((_ROOT / package).glob(pattern))
        if file.is_file()
    )
).hexdigest()
"""A hash of all the code, so that an upgrade or an edit redraws every study."""


def write_code(folder: Path) -> None:
    """Write the package `trainables`, as it was when it was imported, into `folder`."""
    for name, text in _SOURCES.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)
