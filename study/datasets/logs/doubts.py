"""Ids that show a file to have been damaged, or to mean something else."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from study.datasets.tables.ids import Numbered
from study.datasets.tables.placement import GAPS
from trainables.errors import InputError


def check_ids(role: str, column: Numbered, source: str) -> list[str]:
    """Refuse ids that cannot be right, and return a note on each kind that may not be."""
    ids = column.ids

    def like(pattern: str) -> pa.Array:
        return ids.filter(pc.match_substring_regex(ids, pattern))

    if len(rounded := like(r"^\d([.,]\d+)?[Ee]\+\d\d$")):
        raise InputError(
            f"{source}: the {role} {rounded[0].as_py()!r} is a long id that a spreadsheet has "
            "rounded; export the column again as text"
        )
    if 2 * len(lists := like(r"^\[.*\]$|^\d+([ ,]+\d+){2,}$")) > len(ids):
        raise InputError(
            f"{source}: the {role} column holds lists, such as {lists[0].as_py()[:40]!r}; give a "
            "row to each pair or, if a line is a user and their items, add --columns user,items"
        )
    notes = [
        f"the {role} {text!r} is read as an id; if it marks a missing value, delete its rows"
        for text in ids.filter(pc.is_in(pc.utf8_lower(ids), pa.array(GAPS, ids.type))).to_pylist()
    ]
    if len(garbled := like("Ã[\u00a0-\u00bf]")):
        notes.append(f"the {role} {garbled[0].as_py()!r} looks like text of two encodings mixed")
    return notes


def check_parts_spell_alike(
    role: str,
    column: Numbered,
    is_training: NDArray[np.bool_],
    is_held_out: NDArray[np.bool_],
    source: str,
) -> None:
    """Refuse parts whose new ids are mostly training's, but for letter case or leading zeros."""
    trained, held = (
        np.bincount(column.numbers[rows], minlength=len(column.ids)) > 0
        for rows in (is_training, is_held_out)
    )
    new, gone = column.ids.filter(held & ~trained), column.ids.filter(trained & ~held)
    twins = pc.index_in(*(pc.utf8_ltrim(pc.utf8_lower(ids), "0") for ids in (new, gone)))
    if 2 * twins.null_count < len(new):
        first = pc.index(twins.is_valid(), True).as_py()
        raise InputError(
            f"{source} spells the {role} {new[first].as_py()!r}, and training spells it "
            f"{gone[twins[first].as_py()].as_py()!r}; save all parts with their ids as text"
        )
