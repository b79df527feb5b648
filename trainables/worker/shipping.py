"""Carries plug-in files to a worker on another machine."""

import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from trainables.method import Method
from trainables.method.plugins import Source
from trainables.storage.files import content_key


@dataclass(frozen=True)
class Shipment:
    """The files keep their paths, below a folder of the worker's own."""

    files: Mapping[Path, bytes]
    import_roots: frozenset[Path]

    @classmethod
    def of(cls, sources: Iterable[Source]) -> "Shipment":
        own = {source for source in sources if not source.installed}
        files = {file: file.read_bytes() for source in own for file in source.files()}
        return cls(files, frozenset(source.root for source in own if source.module))

    def unpack(self, folder: Path) -> None:
        for file, content in self.files.items():
            below(folder, file).parent.mkdir(parents=True, exist_ok=True)
            below(folder, file).write_bytes(content)

    def deliver(self, method: Method) -> Method:
        """`method`, reading its plug-ins from this machine's copy."""
        folder = Path(_scratch(content_key(repr(self.files))).name)
        self.unpack(folder)
        sys.path[:0] = {str(below(folder, root)) for root in self.import_roots} - set(sys.path)

        def moved(name: str) -> str:
            return str(below(folder, Path(name))) if name.startswith("/") else name

        return replace(
            method, encoder=moved(method.encoder), loss=method.loss and moved(method.loss)
        )


def below(folder: Path, path: Path) -> Path:
    return folder / path.relative_to(path.anchor)


@cache
def _scratch(key: str) -> tempfile.TemporaryDirectory[str]:
    """Lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix=f"plugins-{key}-")
