"""From a path to a description: a dataset TOML, or what the names of the files say."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from search_spaces.schema.toml import read_toml
from study.datasets.logs.description import Description
from study.datasets.tables.files import entries, locate, part_files
from study.datasets.tables.roles import SKIPPED
from trainables.errors import InputError, first_fault

TOML = "dataset.toml"
PARTS = {
    "log": r"(.*[._-])?train(ing)?",
    "test": r"(.*[._-])?test(ing)?",
    "validation": r"(.*[._-])?(val|valid|validation|dev)",
}
_COMPRESSED = r"(\.(gz|bz2|zst))?"
_ENDINGS = [
    rf"\.(csv|tsv|txt|dat|data|inter|parquet|pq){_COMPRESSED}",
    rf"\.(jsonl?|ndjson|rating|xlsx|npz){_COMPRESSED}|-?\*|/",
]
"""A file with one of the second kind of ending is taken only where none has the first."""
_SHARD = re.compile(r"^(part)[-._]?\d+.*|^(\w+=).*|^(.*-)\d+-of-\d+.*")


def describe(path: Path, keys: Mapping[str, Any] | None = None) -> Description:
    """Describe the dataset at a path. `keys`, those of a dataset TOML, win over what is there."""
    if locate(path).is_dir():
        found = _of_folder(path)
    else:
        found = _of_toml(path) if path.suffix.lower() == ".toml" else _of_file(path)
    own = checked(keys or {}).model_dump(exclude_unset=True)
    columns = own.get("columns", {})
    is_list_of_roles = all(type(column) is int for column in columns.values())
    if not is_list_of_roles:
        own["columns"] = {
            r: c for r, c in found.get("columns", {}).items() if r != SKIPPED
        } | columns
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
        left = [
            each for each in entries(path) if not re.match(r"(?i)readme|licen|.*\.toml", each.name)
        ]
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


def _by_names(folder: Path) -> dict[str, Any]:
    """Give the folder's files their roles. The shards of one table count as one, with a `*`."""
    if locate(folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, whose files hold deleted rows; export it")
    if locate(folder / "_SUCCESS").exists() or folder.suffix == ".parquet":
        return {"log": folder / "*"}
    left = {}
    for each in entries(folder):
        name = _SHARD.sub(r"\1\2\3*", each.name)
        is_plain_folder = locate(folder / name).is_dir() and not each.suffix
        left[name.lower() + ("/" if is_plain_folder else "")] = folder / name

    def take(role: str, *patterns: str) -> Path | None:
        for pattern in patterns:
            found = [name for name in left if re.fullmatch(pattern, name)]
            if len(found) > 1:
                raise InputError(_several(role, [left[name] for name in found]))
            if found:
                return left.pop(found[0])
        return None

    def tables(stem: str) -> list[str]:
        return [f"({stem})({ending})" for ending in _ENDINGS]

    files = {"log": take("log", r"ratings_final\.npy", r"ratings_final\.txt")}
    if files["log"] is None and (train := take("log", r"train\.txt", *tables(PARTS["log"]))):
        files["log"] = train
        for role in ("test", "validation"):  # only here: a lone `ab_test.csv` is no part of a split
            same_kind = f"(test|valid){re.escape(train.suffix)}"
            files[role] = take(role, f"(?={PARTS[role]}\\.){same_kind}", *tables(PARTS[role]))
    graphs = rf"(kg_final|kg|graph|triples){_ENDINGS[0]}|.*\.kg"
    files["graph"] = take("graph", r"kg_final\.txt", graphs)
    if files["graph"] and files["graph"].name != "kg_final.txt":  # that one has the items' own ids
        links = rf"(item_index2entity_id|item2entity){_ENDINGS[0]}|.*\.link"
        files["links"] = take("links", links)
    files["log"] = files["log"] or take(
        "log",
        r".*\.inter",
        rf"u\.data|(ratings|user_artists){_ENDINGS[0]}",
        r".*\*",
        rf"(?!readme|{PARTS['test']}\.|{PARTS['validation']}\.).*{_ENDINGS[0]}",
        *tables("(?!readme).*[^/]")[:1],
        rf".*(?<!/)({_ENDINGS[1]})(?<!/)",
    )
    if files["log"] is None:
        return _of_only_subfolder(folder, [path for name, path in left.items() if "/" in name])
    return {role: file for role, file in files.items() if file}


def _of_only_subfolder(folder: Path, subfolders: list[Path]) -> dict[str, Any]:
    """An archive usually holds one folder, which holds the files."""
    if len(subfolders) == 1:
        return _of_folder(subfolders[0])
    files = part_files(folder)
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
