"""A knowledge graph from triples of names, with a map from items to its entities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from study.datasets.tables.columns import stacked
from study.datasets.tables.ids import Numbered, in_natural_order, places_among
from study.datasets.tables.read import read_table
from study.datasets.tables.roles import Wanted
from trainables.data import KnowledgeGraph
from trainables.errors import InputError


def read_knowledge(
    path: Path, links_path: Path | None, *item_lists: Sequence[str]
) -> list[KnowledgeGraph]:
    """Read a graph, and number it once for each list of items.

    Each item takes the place of its entity. With no links, that is the entity of the same id.
    """
    triples = _read(path, "head", "relation", "tail")
    ends = in_natural_order(stacked([triples["head"], triples["tail"]]))
    relations = in_natural_order(triples["relation"])
    given_links = _read(links_path, "item", "entity") if links_path else None
    graphs = []
    for item_ids in item_lists:
        items = pa.array(item_ids, pa.large_string())
        links = pa.table({"item": items, "entity": items}) if given_links is None else given_links
        nodes, entities = (
            places_among(links["item"], items),
            places_among(links["entity"], ends.ids),
        )
        linked = pa.table({"node": nodes, "entity": entities}).drop_null().to_pandas()
        if linked.empty:
            remedy = "give links, a table of item and entity, in a dataset TOML"
            remedy = f"check the two columns of {links_path}" if links_path else remedy
            raise InputError(f"no item of the log is an entity of {path}; {remedy}")
        graphs.append(_with_items_first(ends, relations, linked, len(items)))
    return graphs


def _read(path: Path, *roles: str) -> pa.Table:
    """Read the rows that have every value."""
    table = read_table(path, Wanted(roles, in_order=True))
    return pa.table({role: table.ids(role) for role in roles}).drop_null()


def _with_items_first(
    ends: Numbered, relations: Numbered, linked: pd.DataFrame, n_items: int
) -> KnowledgeGraph:
    """Number the other entities after the items. Items of one entity each get its triples."""
    others = np.setdiff1d(np.arange(len(ends.ids)), linked.entity)
    rest = pd.DataFrame({"node": n_items + np.arange(len(others)), "entity": others})
    nodes = pd.concat([linked, rest]).set_index("entity").node
    heads, tails = np.split(ends.numbers, 2)
    rows = pd.DataFrame({"head": heads, "relation": relations.numbers, "tail": tails})
    rows = rows.join(nodes.rename("from"), on="head").join(nodes.rename("to"), on="tail")
    columns = ["from", "relation", "to"]
    distinct = rows[columns].drop_duplicates().sort_values(columns).to_numpy(np.int64)
    return KnowledgeGraph(np.ascontiguousarray(distinct), n_items + len(others), len(relations.ids))
