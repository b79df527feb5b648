"""RippleNet's layout: `ratings_final` with rows of user, item and label, and `kg_final.txt`.

Unlike in a log, a user or item that has only label-0 rows belongs to the dataset.
"""

import numpy as np

from study.datasets.dataset import Dataset
from study.datasets.logs.description import Description
from study.datasets.logs.events import read_labels
from study.datasets.logs.knowledge import read_knowledge
from study.datasets.tables.ids import in_natural_order
from study.datasets.tables.read import read_table
from study.datasets.tables.roles import Wanted
from trainables.data import Interactions
from trainables.errors import InputError

FILES = ("ratings_final.npy", "ratings_final.txt")


def read_labelled(given: Description, name: str) -> Dataset:
    """Read the labelled rows, and the knowledge graph if there is one."""
    assert given.log
    table = read_table(given.log, Wanted(["user", "item", "label"], in_order=True))
    labels = read_labels(table)
    if np.isnan(labels).any() or table.values["user"].null_count or table.values["item"].null_count:
        raise InputError(f"{given.log} has a row that lacks its user, item or label")
    liked = labels == 1
    if not liked.any():
        raise InputError(f"{given.log} has no interactions: no row has the label 1")
    (users, user_ids), (items, item_ids) = (
        in_natural_order(table.ids(r)) for r in ("user", "item")
    )
    shape = len(user_ids), len(item_ids)
    positives = Interactions.from_pairs(users[liked], items[liked], *shape)
    negatives = Interactions.from_pairs(users[~liked], items[~liked], *shape)
    both = positives.contains(negatives.users, negatives.items)
    dropped = {
        "repeated rows": len(labels) - len(positives) - len(negatives),
        "label-0 rows that also have the label 1": int(both.sum()),
    }
    item_ids = item_ids.to_pylist()
    return Dataset(
        name,
        positives,
        user_ids.to_pylist(),
        item_ids,
        negatives=negatives.where(~both),
        graph=read_knowledge(given.graph, given.links, item_ids)[0] if given.graph else None,
        dropped={why: count for why, count in dropped.items() if count},
        format=table.format,
        files=list(given.files.values()),
        dropped_pairs=negatives,
    )
