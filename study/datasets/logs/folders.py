"""From a path to a description: a dataset TOML, or what the names of the files say."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from search_spaces.schema.toml import read_toml
from study.datasets.logs.description import Description
from study.datasets.tables.files import entries, locate
from trainables.errors import InputError, first_fault

TOML = "dataset.toml"
PARTS = {
    "log": r"(.*[._-])?train(ing)?([._-]?(data|set))?",
    "test": r"(.*[._-])?test(ing)?([._-]?(data|set))?",
    "validation": r"(.*[._-])?(val|valid|validation|dev)([._-]?(data|set))?",
}
_TABLE = r"\.(csv|tsv|txt|dat|data|inter|parquet|pq)(\.(gz|bz2|zst))?"
_RARER = r"(\.(jsonl?|ndjson|rating|xlsx|npz)(\.(gz|bz2|zst))?|-\*)"
"""Endings that count only where no file has a usual one, since they often lie beside a log."""
_NOT_A_LOG = rf"readme|kg_final|item_index2entity_id|({PARTS['test']}|{PARTS['validation']})\."
_LOGS = [
    r".*\.inter",
    rf"u\.data|(ratings|user_artists){_TABLE}",
    rf"(?!{_NOT_A_LOG}).*({_TABLE}|\*)",
    rf"(?!{_NOT_A_LOG}).*{_RARER}",
]
_ABOUT = r"(?i)readme|licen|.*\.toml"
_NUMBERED_GRAPH = r"kg_final\.txt"
_SHARD = re.compile(r"^(part(?=[-._]?\d)|.*-(?=\d+-of-\d)).*")
_PARTITION = re.compile(r"^(\w+=).*")


def describe(path: Path, keys: Mapping[str, Any] | None = None) -> Description:
    """Describe the dataset at a path. `keys`, those of a dataset TOML, win over what is there."""
    if locate(path).is_dir():
        found = _of_folder(path)
    else:
        found = _of_toml(path) if path.suffix.lower() == ".toml" else _of_file(path)
    own = checked(keys or {}).model_dump(exclude_unset=True)
    if "columns" in own and "user" not in own["columns"]:  # one role is changed, not all named
        own["columns"] = found.get("columns", {}) | own["columns"]
    return checked(found | own, f"{path}: ")


def checked(keys: Mapping[str, Any], where: str = "") -> Description:
    """Make a description of the keys of a dataset TOML."""
    try:
        return Description.model_validate(keys)
    except ValidationError as error:
        raise InputError(where + first_fault(error)) from error


def unread_files(path: Path, read: Collection[Path]) -> list[str]:
    """Name what was left out of a dataset's folder, or the parts beside a lone training file."""
    if locate(path).is_dir():
        left = [each for each in entries(path) if not re.match(_ABOUT, each.name)]
    elif is_part(path):
        left = list(filter(is_part, entries(path.parent)))
    else:
        return []
    names = []
    for each in left:
        if any(each in file.parents for file in read):
            names += [f"{each.name}/{name}" for name in unread_files(each, read)]
        elif each not in read:
            names.append(each.name)
    return names


def is_part(file: Path) -> bool:
    """Say whether a file is named as a training, validation or test part."""
    return any(re.fullmatch(rf"{part}\..*", file.name.lower()) for part in PARTS.values())


def _of_toml(path: Path) -> dict[str, Any]:
    given = read_toml(cast(Path, locate(path)), Description)
    keys = given.model_dump(exclude_unset=True)
    keys |= {key: path.parent / file.expanduser() for key, file in given.files.items()}
    if given.log is None and path.name != TOML:
        raise InputError(f'{path} names no log; add a line such as log = "ratings.csv"')
    if given.log is None or locate(keys["log"]).is_dir():
        return _by_names(keys.pop("log", path.parent)) | keys
    return keys


def _of_file(path: Path) -> dict[str, Any]:
    """RecBole's and NCF's files bring those of the same name beside them."""
    beside = {}
    if path.suffix == ".inter" and locate(path.with_suffix(".kg")).exists():
        beside = {"graph": path.with_suffix(".kg"), "links": path.with_suffix(".link")}
    elif path.name.endswith(".train.rating"):
        stem = path.name.removesuffix("train.rating")
        beside = {"test": path.with_name(f"{stem}test.rating")}
    return {"log": path} | {key: file for key, file in beside.items() if locate(file).exists()}


def _of_folder(folder: Path) -> dict[str, Any]:
    return _of_toml(folder / TOML) if locate(folder / TOML).exists() else _by_names(folder)


class _Names:
    """A folder's files that have no role yet. The shards of one table count as one, with a `*`."""

    def __init__(self, folder: Path) -> None:
        self.left: dict[str, Path] = {}
        for path in entries(folder):
            is_folder = locate(path).is_dir()
            name = (_PARTITION if is_folder else _SHARD).sub(r"\1*", path.name)
            is_subfolder = is_folder and name == path.name and not path.suffix
            self.left[name.lower() + ("/" if is_subfolder else "")] = folder / name

    def take(self, role: str, *patterns: str) -> Path | None:
        """Take the one file that fits the first pattern that any fits."""
        for pattern in patterns:
            found = [name for name in self.left if re.fullmatch(pattern, name)]
            if len(found) > 1:
                raise InputError(_several(role, [self.left[name] for name in found]))
            if found:
                return self.left.pop(found[0])
        return None

    def take_parts(self) -> dict[str, Path | None]:
        """Take a training part, and the held-out parts of its kind."""
        rare = f"({_RARER}|/)"  # a lone `train/` or `train.json` is more often code or settings
        has_rare_test = any(re.fullmatch(PARTS["test"] + rare, name) for name in self.left)
        for ending in [_TABLE, rare] if has_rare_test else [_TABLE]:
            if train := self.take("log", r"train\.txt", PARTS["log"] + ending):
                same = re.escape(train.suffix.lower())
                return {
                    "log": train,
                    "test": self.take("test", f"test{same}", PARTS["test"] + ending),
                    "validation": self.take(
                        "validation", f"valid{same}", PARTS["validation"] + ending
                    ),
                }
        return {}


def _by_names(folder: Path) -> dict[str, Any]:
    """Give a folder's files their roles."""
    if locate(folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, whose files hold deleted rows; export it")
    names = _Names(folder)
    if labelled := names.take("log", r"ratings_final\.npy", r"ratings_final\.txt"):
        return _found(log=labelled, graph=names.take("graph", _NUMBERED_GRAPH))
    if parts := names.take_parts():
        return _found(**parts, **_knowledge(names, parts["log"] == folder / "train.txt"))
    if locate(folder / "_SUCCESS").exists() or folder.suffix == ".parquet":
        return {"log": folder / "*"}
    knowledge = _knowledge(names, is_numbered=False)
    if log := names.take("log", *_LOGS):
        return _found(log=log, **knowledge)
    return _of_only_subfolder(folder, [path for name, path in names.left.items() if "/" in name])


def _knowledge(names: _Names, is_numbered: bool) -> dict[str, Path | None]:
    """`kg_final.txt` uses the item numbers of `train.txt`, so it goes with no other log."""
    if is_numbered and (graph := names.take("graph", _NUMBERED_GRAPH)):
        return {"graph": graph}
    graph = names.take("graph", rf"(kg|graph|triples){_TABLE}|.*\.kg")
    links = rf"(item_index2entity_id|item2entity){_TABLE}|.*\.link"
    return {"graph": graph, "links": names.take("links", links) if graph else None}


def _found(**files: Path | None) -> dict[str, Any]:
    return {role: file for role, file in files.items() if file}


def _of_only_subfolder(folder: Path, subfolders: list[Path]) -> dict[str, Any]:
    """An archive usually holds one folder, which holds the files."""
    if len(subfolders) == 1:
        return _of_folder(subfolders[0])
    files = [file for file in entries(folder) if not re.match(_ABOUT, file.name)]
    if len(files) == 1:
        return {"log": files[0]}
    if subfolders:
        raise InputError(_several("log", subfolders))
    raise InputError(f"{folder} holds no log: no table in a known format, and no train.txt")


def _several(role: str, paths: list[Path]) -> str:
    names, first = " or ".join(path.name for path in paths[:5]), paths[0]
    remedy = f"name it in a dataset TOML, as in {role} = {first.name!r}"
    if role == "log":
        remedy = f"give its path, as in {first}"
        if first.suffix and not is_part(first):
            remedy += f" or, if they are pieces of one log, '{first.with_name('*' + first.suffix)}'"
    return f"{first.parent}: the {role} could be {names}; {remedy}"
