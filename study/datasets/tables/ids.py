"""From ids as text to numbers."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


class Numbered(NamedTuple):
    """Each row's number, and the id that each number stands for."""

    numbers: NDArray[np.int64]
    ids: pa.Array


def in_natural_order(column: pa.ChunkedArray) -> Numbered:
    """Number a column's ids by length and then by text.

    The ids stay as they are written, unless one of them is written in two ways.
    """
    encoded = column.dictionary_encode().combine_chunks()
    spellings, canonical = encoded.dictionary, _canonical(encoded.dictionary)
    if len(canonical.unique()) < len(spellings):
        spellings = canonical
    ids = spellings.unique()
    keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
    ids = ids.take(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]))
    numbers = pc.index_in(spellings, ids).to_numpy().astype(np.int64)
    return Numbered(numbers[encoded.indices.to_numpy()], ids)


def places_among(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> pa.Array:
    """Find each id among the known ones, in any of its spellings. An unknown id gets null."""
    return pc.index_in(_canonical(ids), _canonical(known))


def _canonical(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """pandas writes `500` as `500.0` in a column with a gap, and Unicode has two forms of `é`."""
    if not pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
        ids = pa.array([unicodedata.normalize("NFC", text) for text in ids.to_pylist()], ids.type)
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")
