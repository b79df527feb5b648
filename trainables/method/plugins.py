"""Finds and reads a user's class, named as `file.py:Class` or `module:Class`."""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from trainables.errors import InputError, describe_error
from trainables.method.frozen_import import import_frozen


def is_plugin(name: str) -> bool:
    """Tell a user's class from the name of a built-in part."""
    return ":" in name


def anchored(name: str, folder: Path) -> str:
    """Return `name` with its file, which may be relative to `folder`, as an absolute path."""
    location, _, class_name = name.rpartition(":")
    if location.isidentifier() and (folder / f"{location}.py").is_file():
        location += ".py"
    if not location.endswith(".py"):
        return name
    return f"{(folder / Path(location).expanduser()).resolve()}:{class_name}"


@dataclass(frozen=True)
class Source:
    """Where a plug-in's file lies."""

    file: Path
    root: Path
    """The folder that its imports start from."""
    module: str | None
    """Its name, if it is imported as part of a package."""

    @classmethod
    def of(cls, name: str) -> "Source":
        location = anchored(name, Path.cwd()).rpartition(":")[0]
        if location.endswith(".py"):
            if not Path(location).is_file():
                raise InputError(f"there is no file {location}")
            return cls(Path(location), Path(location).parent, None)
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            spec = importlib.util.find_spec(location)
        except (ImportError, ValueError):
            spec = None
        if spec is None or not str(spec.origin).endswith(".py"):
            raise InputError(f"there is no module {location!r}")
        file = Path(str(spec.origin))
        return cls(file, file.parents[location.count(".") + (file.stem == "__init__")], location)

    def read(self) -> dict[Path, bytes]:
        """Read the file, and the user's other files that it imports, directly or not."""
        texts: dict[Path, bytes] = {}
        waiting = [self.file]
        for file in waiting:
            if file not in texts:
                texts[file] = file.read_bytes()
                waiting += self._imported_files(file, texts[file])
        return texts

    @property
    def installed(self) -> bool:
        """Whether it lies among other people's packages, which do not count as the user's."""
        return self.module is not None and self.root.name in ("site-packages", "dist-packages")

    def _imported_files(self, file: Path, text: bytes) -> Iterator[Path]:
        for level, parts in _imports(text, file.name):
            if level or self._is_local(parts[0]):
                base = file.parents[level - 1] if level else self.root
                stems = [base.joinpath(*parts[: n + 1]) for n in range(len(parts))]
                options = [Path(f"{stem}{ending}") for stem in stems for ending in _ENDINGS]
                yield from filter(Path.is_file, options)

    def _is_local(self, package: str) -> bool:
        if self.installed:
            return package == str(self.module).partition(".")[0]
        return package not in ("trainables", "search_spaces", "study")


@dataclass(frozen=True)
class Plugin:
    """A user's class as its files were at one moment. Later edits do not reach it."""

    source: Source
    class_name: str
    texts: tuple[tuple[Path, bytes], ...] = field(repr=False)

    @classmethod
    def read(cls, name: str) -> Self:
        source = Source.of(name)
        return cls(source, name.rpartition(":")[2], tuple(source.read().items()))

    @property
    def files(self) -> list[Path]:
        return [file for file, _ in self.texts]

    @functools.cached_property
    def revision(self) -> str:
        """A hash of the files' text, which stands for the class in a cell's key."""
        texts = [text.replace(b"\r\n", b"\n") for _, text in self.texts]
        return hashlib.sha256(b"\0".join(texts)).hexdigest()[:20]

    def load(self) -> type:
        """Run the text, once in each process, and return the class."""
        try:
            module = import_frozen(self.source.file, self.source.root, self.texts)
        except (Exception, SystemExit) as error:
            raise InputError(describe_error(error, self.files)) from error
        found = getattr(module, self.class_name, None)
        if not isinstance(found, type):
            raise InputError(f"{self.source.file.name} has no class {self.class_name!r}")
        return found


_ENDINGS = (".py", "/__init__.py")


@functools.cache
def _imports(text: bytes, filename: str) -> list[tuple[int, list[str]]]:
    """Return each import's number of leading dots, and its dotted name."""
    try:
        tree = ast.parse(text, filename)
    except SyntaxError as error:
        raise InputError(f"{filename}, line {error.lineno}: {error.msg}") from error
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            imports += [(node.level, [*package, alias.name]) for alias in node.names]
    return imports
