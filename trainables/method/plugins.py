"""Finds and reads a user's class, named as `file.py:Class` or `module:Class`."""

import ast
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Self

from trainables.errors import InputError, describe_error
from trainables.method.frozen_import import import_frozen

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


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
    roots: tuple[Path, ...]
    """The folders that its imports start from: its own, the working folder and PYTHONPATH's."""
    module: str | None
    """Its name, if it is imported as part of a package."""

    @classmethod
    def of(cls, name: str) -> "Source":
        """Find the file that `file.py:Class` or `module:Class` names."""
        location = anchored(name, Path.cwd()).rpartition(":")[0]
        on_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        others = (Path.cwd(), *(Path(folder).resolve() for folder in on_path))
        if location.endswith(".py"):
            if not Path(location).is_file():
                raise InputError(f"there is no file {location}")
            return cls(Path(location), (Path(location).parent, *others), None)
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            spec = importlib.util.find_spec(location)
        except (ImportError, ValueError):
            spec = None
        if spec is None or not str(spec.origin).endswith(".py"):
            raise InputError(f"there is no module {location!r}")
        file = Path(str(spec.origin))
        module_path = file.parent if file.stem == "__init__" else file
        return cls(file, (module_path.parents[location.count(".")], *others), location)

    def read(self) -> dict[Path, bytes]:
        """Read the file, and the user's other files that it imports, directly or not."""
        texts: dict[Path, bytes] = {}
        for waiting in ([self.file], self._package_files()):
            for file in waiting:
                if file not in texts:
                    texts[file] = file.read_bytes()
                    waiting += self._imported_files(file, texts[file])
        return texts

    @property
    def installed(self) -> bool:
        """Whether it lies among other people's packages, which do not count as the user's."""
        return self.module is not None and self.roots[0].name in _LIBRARY_FOLDERS

    def _package_files(self) -> list[Path]:
        """Return each `__init__.py` that runs before the module and is not empty."""
        files = _files_along(self.roots[0], (self.module or "").split(".")[:-1])
        return [file for file in files if file.read_bytes().strip()]

    def _imported_files(self, file: Path, text: bytes) -> Iterator[Path]:
        for level, parts in _imports(text, file.name):
            if level:
                yield from _files_along(file.parents[level - 1], parts)
            elif self._is_local(parts[0]):
                own = [root for root in self.roots[1:] if root.name not in _LIBRARY_FOLDERS]
                found = (_files_along(root, parts) for root in (self.roots[0], *own))
                yield from next(filter(None, found), [])

    def _is_local(self, package: str) -> bool:
        if self.installed:
            return package == str(self.module).partition(".")[0]
        return package not in ("trainables", "search_spaces", "study")


def _files_along(folder: Path, parts: list[str]) -> list[Path]:
    """Return the files that importing the dotted name from `folder` would run."""
    stems = [folder.joinpath(*parts[: n + 1]) for n in range(len(parts))]
    options = [Path(f"{stem}{ending}") for stem in stems for ending in (".py", "/__init__.py")]
    return [file for file in options if file.is_file()]


@dataclass(frozen=True)
class Plugin:
    """A user's class as its files were at one moment. Later edits do not reach it."""

    source: Source
    class_name: str
    texts: tuple[tuple[Path, bytes], ...] = field(repr=False)

    @classmethod
    def read(cls, name: str) -> Self:
        """Read the plug-in of this name from its files as they are now."""
        source = Source.of(name)
        return cls(source, name.rpartition(":")[2], tuple(source.read().items()))

    @property
    def files(self) -> list[Path]:
        """The files that its text came from."""
        return [file for file, _ in self.texts]

    @functools.cached_property
    def revision(self) -> str:
        """A hash of the files' text, which stands for the class in a cell's key."""
        texts = [text.replace(b"\r\n", b"\n") for _, text in self.texts]
        return hashlib.sha256(b"\0".join(texts)).hexdigest()[:20]

    def module(self) -> ModuleType:
        """Run the text, once in each process."""
        try:
            return import_frozen(self.source.file, self.source.roots, self.texts)
        except (Exception, SystemExit) as error:
            raise InputError(describe_error(error, self.files)) from error

    def load(self) -> type:
        """Return the class."""
        found = getattr(self.module(), self.class_name, None)
        if not isinstance(found, type):
            raise InputError(f"{self.source.file.name} has no class {self.class_name!r}")
        return found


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
