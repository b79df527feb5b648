"""The two numbered layouts of the literature: LightGCN's and RippleNet's."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from search_spaces.schema.toml import read_text
from study.datasets.dataset import Dataset
from study.datasets.tables.columns import Wanted
from trainables.data import Ids, Interactions, KnowledgeGraph
from trainables.errors import InputError

FILES = ("ratings_final.npy", "ratings_final.txt", "train.txt", "test.txt", "kg_final.txt")


def is_numbered(folder: Path) -> bool:
    """A `train.txt` that starts with a header of users and items is a log."""
    if (folder / "train.txt").is_file():
        return not _has_header(folder / "train.txt")
    return any((folder / file).exists() for file in FILES[:2])


def _has_header(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return Wanted(["user", "item"]).is_header(re.split(r"[\s,;|]", file.readline(1000)))


def read_folder(folder: Path, name: str, ordered: bool = False) -> Dataset:
    ratings = [folder / file for file in FILES[:2] if (folder / file).exists()]
    dataset = _read_labelled(ratings[0], name) if ratings else _read_lists(folder, name, ordered)
    return replace(dataset, files=[folder / file for file in FILES if (folder / file).exists()])


@dataclass(frozen=True)
class _Lines:
    """The lines of a file that are not blank, as one array of their fields."""

    path: Path
    fields: np.ndarray
    widths: Ids
    numbers: Ids

    @classmethod
    def read(cls, path: Path, expected: str, width: int | None = None) -> "_Lines":
        text = read_text(path)
        lines = text.split("\n")
        widths = np.array([len(line.split()) for line in lines])
        wrong = np.flatnonzero((widths > 0) & (widths != width)).tolist() if width else []
        if stray := re.search(r"[^0-9\s]", text):
            wrong.append(text.count("\n", 0, stray.start()))
        if wrong:
            raise InputError(
                f"{path}, line {min(wrong) + 1}: expected `{expected}` as whole numbers separated "
                f"by spaces or tabs, found {lines[min(wrong)][:40]!r}"
            )
        filled = np.flatnonzero(widths)
        return cls(path, np.array(text.split(), object), widths[filled], filled + 1)


def _number(*columns: np.ndarray) -> tuple[list[Ids], list[str]]:
    """Number the ids in natural order, those of each column after those of the ones before."""
    ids: dict[str, None] = {}
    for column in columns:
        ids |= dict.fromkeys(sorted(pd.unique(column), key=lambda text: (len(text), text)))
    index = pd.Index(list(ids), dtype=object)
    return [index.get_indexer(column).astype(np.int64) for column in columns], list(ids)


def _user_lists(path: Path) -> tuple[np.ndarray, np.ndarray]:
    lines = _Lines.read(path, "user item item ...")
    firsts = lines.widths.cumsum() - lines.widths
    users = lines.fields[firsts]
    repeats = pd.Series(users).duplicated().to_numpy()
    if repeats.any() and lines.widths.min() == lines.widths.max() > 2:
        raise InputError(
            f"{path}, line {lines.numbers[repeats][0]}: user {users[repeats][0]} appears again, "
            f"and every line has {lines.widths[0]} fields, like `user item rating`; "
            "expected `user item item ...`, so remove the columns that are not items"
        )
    if len(lines.fields) == len(users):
        raise InputError(f"{path} has no interactions; expected lines of `user item item ...`")
    return np.repeat(users, lines.widths - 1), np.delete(lines.fields, firsts)


def _read_lists(folder: Path, name: str, ordered: bool) -> Dataset:
    columns = zip(_user_lists(folder / "train.txt"), _user_lists(folder / "test.txt"), strict=True)
    (users, user_ids), (items, item_ids) = (_number(*column) for column in columns)
    # Training's own shape, so that nothing chosen on validation depends on the test file.
    shape = int(users[0].max()) + 1, int(items[0].max()) + 1
    train = Interactions.from_pairs(users[0], items[0], *shape)
    listed = Interactions.from_pairs(users[1], items[1], len(user_ids), len(item_ids))
    seen = train.resized(listed.n_users, listed.n_items).contains(listed.users, listed.items)
    if seen.all():
        raise InputError(f"every pair of {folder / 'test.txt'} is also in train.txt")
    dropped = {
        "repeated training pairs": len(users[0]) - len(train),
        "repeated test pairs": len(users[1]) - len(listed),
        "test pairs that are also training pairs": int(seen.sum()),
    }
    _, first_places = np.unique(users[0] * train.n_items + items[0], return_index=True)
    return Dataset(
        name,
        train,
        user_ids,
        item_ids,
        test=listed.where(~seen),
        dropped=dropped,
        split="given",
        order=first_places if ordered else None,
    )


def _labelled_rows(path: Path) -> np.ndarray:
    if path.suffix == ".txt":
        lines = _Lines.read(path, "user item label", width=3)
        rows, places = lines.fields.reshape(-1, 3), lines.numbers
    else:
        try:
            array = np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not a plain NumPy array file") from error
        if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
            raise InputError(f"{path}: expected whole numbers in three columns: user, item, label")
        rows, places = array.astype(str).astype(object), np.arange(len(array)) + 1
    wrong = (rows[:, 2] != "0") & (rows[:, 2] != "1")
    if wrong.any():
        line, label = places[wrong][0], rows[wrong][0, 2]
        raise InputError(f"{path}, line {line}: expected a label of 0 or 1, found {label}")
    if not (rows[:, 2] == "1").any():
        raise InputError(f"{path} has no interactions: no row has the label 1")
    return rows


def _read_labelled(path: Path, name: str) -> Dataset:
    rows = _labelled_rows(path)
    (users,), user_ids = _number(rows[:, 0])
    (items,), item_ids = _number(rows[:, 1])
    liked, shape = rows[:, 2] == "1", (len(user_ids), len(item_ids))
    positives = Interactions.from_pairs(users[liked], items[liked], *shape)
    negatives = Interactions.from_pairs(users[~liked], items[~liked], *shape)
    both = positives.contains(negatives.users, negatives.items)
    dropped = {
        "repeated rows": len(rows) - len(positives) - len(negatives),
        "label-0 rows that also have the label 1": int(both.sum()),
    }
    graph_file = path.with_name("kg_final.txt")
    return Dataset(
        name,
        positives,
        user_ids,
        item_ids,
        negatives=negatives.where(~both),
        graph=_read_graph(graph_file, item_ids) if graph_file.exists() else None,
        dropped=dropped,
    )


def _read_graph(path: Path, item_ids: list[str]) -> KnowledgeGraph:
    rows = _Lines.read(path, "head relation tail", width=3).fields.reshape(-1, 3)
    if len(rows) == 0:
        raise InputError(f"{path} has no triples; fill it or remove it")
    (_, ends), entity_ids = _number(np.array(item_ids, object), rows[:, ::2].ravel())
    (relations,), relation_ids = _number(rows[:, 1])
    triples = np.unique(np.column_stack([ends[::2], relations, ends[1::2]]), axis=0)
    return KnowledgeGraph(triples, len(entity_ids), len(relation_ids))
