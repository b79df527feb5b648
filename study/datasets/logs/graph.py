"""A knowledge graph from triples of names, with a map from items to its entities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.logs.events import in_natural_order
from study.datasets.tables.columns import Wanted
from study.datasets.tables.read import read_table
from trainables.data import KnowledgeGraph
from trainables.errors import InputError


def _read(path: Path, *roles: str) -> pa.Table:
    """A row that lacks a value says nothing."""
    table = read_table(path, Wanted(roles, in_order=True))
    return pa.table({role: table.ids(role) for role in roles}).drop_null()


def read_graph(path: Path, links_path: Path | None, item_ids: Sequence[str]) -> KnowledgeGraph:
    """Each item takes the place of its entity. With no map, that is the entity of the same id."""
    triples, items = _read(path, "head", "relation", "tail"), pa.array(item_ids, pa.large_string())
    links = (
        _read(links_path, "item", "entity")
        if links_path
        else pa.table({"item": items, "entity": items})
    )
    both_ends = pa.chunked_array(
        [*triples["head"].chunks, *triples["tail"].chunks], pa.large_string()
    )
    ends, entity_ids = in_natural_order(both_ends)
    relations, relation_ids = in_natural_order(triples["relation"])
    numbers = {
        "node": pc.index_in(links["item"], items),
        "entity": pc.index_in(links["entity"], entity_ids),
    }
    linked = pa.table(numbers).drop_null().to_pandas()
    if linked.empty:
        remedy = (
            f"check the two columns of {links_path}"
            if links_path
            else "give links, a table of item and entity"
        )
        raise InputError(f"no item of the log is an entity of {path}; {remedy}")
    others = np.setdiff1d(np.arange(len(entity_ids)), linked.entity)
    rest = pd.DataFrame({"node": len(items) + np.arange(len(others)), "entity": others})
    nodes = pd.concat([linked, rest]).set_index("entity").node
    heads, tails = np.split(ends, 2)
    rows = pd.DataFrame({"head": heads, "relation": relations, "tail": tails})
    rows = rows.join(nodes.rename("from"), on="head").join(nodes.rename("to"), on="tail")
    columns = ["from", "relation", "to"]
    distinct = rows[columns].drop_duplicates().sort_values(columns).to_numpy(np.int64)
    return KnowledgeGraph(
        np.ascontiguousarray(distinct), len(items) + len(others), len(relation_ids)
    )
