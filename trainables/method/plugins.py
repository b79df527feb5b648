"""Loads a user's class, named as `file.py:Class` or `module:Class`."""

import ast
import functools
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from trainables.errors import InputError


def is_plugin(name: str) -> bool:
    return ":" in name


def anchored(name: str, folder: Path) -> str:
    """`name`, with a file in or relative to `folder` made absolute, so any process finds it."""
    location, _, class_name = name.rpartition(":")
    if location.isidentifier() and (folder / f"{location}.py").is_file():
        location += ".py"
    if not location.endswith(".py"):
        return name
    return f"{(folder / Path(location).expanduser()).resolve()}:{class_name}"


@dataclass(frozen=True)
class Source:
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

    def files(self) -> tuple[Path, ...]:
        """The file, then the user's other files that it imports, directly or not."""
        found = [self.file]
        for file in found:
            for level, parts in _imports(file.read_bytes(), file.name):
                if level or self._is_local(parts[0]):
                    base = file.parents[level - 1] if level else self.root
                    stems = [base.joinpath(*parts[: n + 1]) for n in range(len(parts))]
                    options = [Path(f"{stem}{end}") for stem in stems for end in _ENDINGS]
                    found += [path for path in options if path.is_file() and path not in found]
        return tuple(found)

    @property
    def installed(self) -> bool:
        """Among other people's packages, where only its own counts as the user's."""
        return self.module is not None and self.root.name in ("site-packages", "dist-packages")

    def _is_local(self, package: str) -> bool:
        if self.installed:
            return package == str(self.module).partition(".")[0]
        return package not in ("trainables", "search_spaces", "study")

    def revision(self) -> str:
        texts = [file.read_bytes().replace(b"\r\n", b"\n") for file in self.files()]
        return hashlib.sha256(b"\0".join(texts)).hexdigest()[:20]


_ENDINGS = (".py", "/__init__.py")


@functools.cache
def _imports(text: bytes, filename: str) -> list[tuple[int, list[str]]]:
    """Each import's number of leading dots, and its dotted name."""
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


def load(name: str) -> tuple[type, str]:
    """The class, and a hash of its text and that of the local modules that it imports."""
    source, class_name = Source.of(name), name.rpartition(":")[2]
    revision = source.revision()
    found = getattr(_execute(source, revision), class_name, None)
    if not isinstance(found, type):
        raise InputError(f"{source.file.name} has no class {class_name!r}")
    return found, revision


@functools.cache
def _execute(source: Source, revision: str) -> ModuleType:
    files = source.files()
    # Forget what was imported under these names before, or old code would run under a new hash.
    for file in files:
        if file.is_relative_to(source.root) and (source.module or file != source.file):
            parts = file.relative_to(source.root).with_suffix("").parts
            sys.modules.pop(".".join(parts).removesuffix(".__init__"), None)
    try:
        if source.module:
            return importlib.import_module(source.module)
        module = sys.modules[f"plugin_{revision}"] = ModuleType(f"plugin_{revision}")
        module.__file__ = str(source.file)
        sys.path.insert(0, str(source.root))
        exec(compile(source.file.read_bytes(), source.file, "exec"), vars(module))
    except Exception as error:
        raise InputError(describe_error(error, files)) from error
    return module


def describe_error(error: BaseException, files: Collection[Path] = ()) -> str:
    """One line, pointing at the deepest line of `files` that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) in files]
    where = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
    return f"{where}{type(error).__name__}: {' '.join(str(error).split())}"
