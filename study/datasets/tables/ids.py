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
    if (values := _as_small_integers(column)) is not None:
        is_used = np.bincount(values) > 0
        ids = pa.array(np.flatnonzero(is_used)).cast(pa.large_string())
        return Numbered((is_used.cumsum() - 1)[values], ids)
    encoded = column.dictionary_encode().combine_chunks()
    ids, canonical = encoded.dictionary, _canonical(encoded.dictionary)
    if not canonical.equals(ids) and len(canonical.unique()) < len(ids):
        return in_natural_order(pa.chunked_array([canonical.take(encoded.indices)]))
    keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]).to_numpy()
    return Numbered(order.argsort().take(encoded.indices.to_numpy()), ids.take(order))


def _as_small_integers(column: pa.ChunkedArray) -> NDArray[np.int64] | None:
    """Read ids that are all small plain integers, which can be numbered without hashing."""
    if not all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in (column[:100], column)):
        return None
    lengths = pc.binary_length(column)
    is_padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
    if pc.max(lengths).as_py() > len(str(len(column))) or pc.any(is_padded).as_py():
        return None
    values = column.cast(pa.int64()).to_numpy()
    return values if values.max() <= len(values) else None


def places_among(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> pa.Array:
    """Find each id among the known ones, in any of its spellings. An unknown id gets null."""
    return pc.index_in(*(_canonical(each.cast(pa.large_string())) for each in (ids, known)))


def _canonical(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Spell alike the ids that look alike, and `500.0`, which pandas writes beside a gap."""
    if not pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
        texts = (unicodedata.normalize("NFC", text) for text in ids.to_pylist())
        ids = pa.array([text.replace("\u00a0", " ") for text in texts], ids.type)
    return pc.replace_substring_regex(ids, r"^(-?\d+)[.,]0$", r"\1")
