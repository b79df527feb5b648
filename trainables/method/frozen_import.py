"""Imports a plug-in from text that was read earlier, and not from its files as they are now.

Each version of a plug-in gets a package of its own. Its `import helper` statements are sent into
that package, also when they run late, inside a function. So two versions, or two plug-ins whose
helpers share a name, never see each other's modules.
"""

import builtins
import functools
import hashlib
import importlib
import importlib.util
import linecache
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

Texts = tuple[tuple[Path, bytes], ...]


def import_frozen(file: Path, roots: tuple[Path, ...], texts: Texts) -> ModuleType:
    """Import `file`, given the text of it and of its helpers. Their names start from `roots`."""
    package = _package(roots, texts)
    return importlib.import_module(package.module_name(file.relative_to(roots[0])))


@functools.cache
def _package(roots: tuple[Path, ...], texts: Texts) -> "_FrozenPackage":
    digest = hashlib.sha256(repr((roots, texts)).encode()).hexdigest()[:20]
    package = _FrozenPackage(f"plugin_{digest}", roots, dict(texts))
    sys.meta_path.insert(0, package)
    if str(roots[0]) not in sys.path:  # for what has no text to freeze, such as a compiled module
        sys.path.append(str(roots[0]))
    return package


class _FrozenPackage:
    """Python's finder for the modules of one version of a plug-in."""

    def __init__(self, name: str, roots: tuple[Path, ...], texts: Mapping[Path, bytes]) -> None:
        self.name, self.texts = name, texts
        self._files: dict[str, Path] = {}
        self._folders: dict[str, Path] = {}
        for root in reversed(roots):  # the first root wins
            for file in (file for file in texts if file.is_relative_to(root)):
                relative = file.relative_to(root)
                self._files[self.module_name(relative)] = file
                self._folders |= {self.module_name(each): root / each for each in relative.parents}

    def module_name(self, relative: Path) -> str:
        """Return the name within this package of a file or folder below a root."""
        # A plug-in's own file may be called anything, such as `loss.v2.py`.
        parts = [part.removesuffix(".py").replace(".", "-") for part in relative.parts]
        return ".".join([self.name, *parts]).removesuffix(".__init__")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Tell Python's import system about one of this package's modules."""
        if file := self._files.get(name):
            loader = _FrozenLoader(name, file, self)
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        if folder := self._folders.get(name):
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            return spec
        return None

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Stand in for `__import__` within the plug-in's modules."""
        top = f"{self.name}.{name.partition('.')[0]}"
        if level or not (top in self._files or top in self._folders):
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        module = builtins.__import__(f"{self.name}.{name}", fromlist=fromlist or ())
        return module if fromlist else sys.modules[top]


class _FrozenLoader(SourceFileLoader):
    def __init__(self, name: str, file: Path, package: _FrozenPackage) -> None:
        super().__init__(name, str(file))
        self._text, self._package = package.texts[file], package

    def exec_module(self, module: ModuleType) -> None:
        # Tracebacks, and pydantic when it looks for docstrings, read the source from this cache.
        lines = importlib.util.decode_source(self._text).splitlines(keepends=True)
        linecache.cache[self.path] = len(self._text), None, lines, self.path
        own_import = {"__import__": self._package.import_statement}
        vars(module)["__builtins__"] = vars(builtins) | own_import
        exec(compile(self._text, self.path, "exec", dont_inherit=True), vars(module))
