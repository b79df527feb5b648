"""A cell's `ranks.npz`: for each part of the data, one byte a pair and a count for each user."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from trainables.errors import InputError
from trainables.metrics import MAX_RANK, Ranks
from trainables.storage.files import replacing
from trainables.storage.records import Part


def write_ranks(file: Path, parts: Mapping[Part, Ranks]) -> None:
    """Replace `file` with these ranks."""
    arrays: dict[str, Any] = {}
    for part, ranks in parts.items():
        arrays[f"{part}_ranks"] = ranks.ranks
        arrays[f"{part}_pairs_per_user"] = ranks.pairs_per_user.astype(np.int32)
    with replacing(file) as stream:
        np.savez_compressed(stream, **arrays)


def parse_ranks(content: bytes, source: Path | str) -> dict[Part, Ranks]:
    """Return the ranks in a file's `content`, or raise `InputError` if it is damaged."""
    try:
        with np.load(io.BytesIO(content)) as arrays:
            parts = {
                part: Ranks(arrays[f"{part}_ranks"], arrays[f"{part}_pairs_per_user"].astype(int))
                for part in get_args(Part)
                if f"{part}_ranks" in arrays
            }
        for each in parts.values():
            if each.pairs_per_user.sum() != len(each.ranks) or each.ranks.max() > MAX_RANK:
                raise ValueError("the arrays do not fit each other")
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{source} is damaged; delete its folder to train it again") from error
    return parts
