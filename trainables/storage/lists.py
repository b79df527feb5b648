"""A cell's `lists.npz`: each scored user's top list, with the data that judges it."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data import Interactions
from trainables.errors import InputError
from trainables.metrics.lists import TopLists
from trainables.storage.files import replacing


def write_lists(file: Path, lists: TopLists) -> None:
    """Replace `file` with these lists. Item numbers hardly compress, so it is not compressed."""
    arrays: dict[str, np.ndarray] = {
        "top_plus_one": lists.items + 1,
        "held_out_items": lists.held_out.items,
        "pairs_per_user": lists.held_out.user_degrees,
        "user_degrees": lists.user_degrees,
        "item_degrees": lists.item_degrees,
    }
    narrow: dict[str, Any] = {
        name: array.astype(np.min_scalar_type(array.max())) for name, array in arrays.items()
    }
    with replacing(file) as stream:
        np.savez(stream, **narrow)


def parse_lists(content: bytes, source: Path | str) -> TopLists:
    """Return the lists in a file's `content`, or raise `InputError` if it is damaged."""
    try:
        with np.load(io.BytesIO(content)) as arrays:
            top = np.subtract(arrays["top_plus_one"], 1, dtype=np.int32)
            items, per_user, user_degrees, item_degrees = (
                arrays[name].astype(np.int64)
                for name in ("held_out_items", "pairs_per_user", "user_degrees", "item_degrees")
            )
        users, n_users, n_items = np.flatnonzero(per_user), len(user_degrees), len(item_degrees)
        sizes_fit = (len(top), len(items), len(per_user)) == (len(users), per_user.sum(), n_users)
        if not sizes_fit or max(top.max(), items.max()) >= n_items:
            raise ValueError("the arrays do not fit each other")
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is damaged; delete its folder to train it again") from error
    for array in (top, users, user_degrees, item_degrees):  # every metric is handed the same ones
        array.flags.writeable = False
    held_out = Interactions(np.repeat(np.arange(n_users), per_user), items, n_users, n_items)
    return TopLists(users, top, held_out, user_degrees, item_degrees, np.ones(n_items, bool))
