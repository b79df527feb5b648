"""Each user's best items from their scores, with ties broken the same way everywhere."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

NO_ITEM = -1
_GROUP = 16


class Candidates(NamedTuple):
    """Items that may reach a list, sorted by the row of their user."""

    rows: np.ndarray
    items: np.ndarray
    scores: np.ndarray


def tie_priority(n_items: int) -> np.ndarray:
    """Return the order that breaks ties. Ids often follow popularity, so it is not theirs."""
    return np.random.default_rng(0).permutation(n_items)


def hide(scores: np.ndarray, hidden: csr_array) -> np.ndarray:
    """Set the scores of the `hidden` pairs to minus infinity, in place."""
    scores[np.repeat(np.arange(len(scores)), np.diff(hidden.indptr)), hidden.indices] = -np.inf
    return scores


def shortlist(scores: np.ndarray, top: int, slack: np.ndarray | float = 0.0) -> Candidates:
    """Return a few items of each row, among them all within `slack` of its `top`-th best score.

    The columns form groups. The `top`-th largest of the groups' maxima is a lower bound for that
    score, and is much cheaper to find. Hidden items are left out.
    """
    n_rows, width = scores.shape
    peaks, groups = scores, width // _GROUP
    if groups >= 4 * top:
        grouped = scores[:, : groups * _GROUP].reshape(n_rows, _GROUP, groups).max(1)
        peaks = np.hstack([grouped, scores[:, groups * _GROUP :]])
    place = max(0, peaks.shape[1] - top)
    best = np.partition(peaks, place)[:, place:]
    if np.isnan(best).any():
        raise FloatingPointError("the model's scores hold NaN")
    bars = np.maximum(best[:, 0] - slack, np.finfo(scores.dtype).min).astype(scores.dtype)
    places = np.flatnonzero(scores >= bars[:, None])
    return Candidates(*np.divmod(places, width), scores.ravel()[places])


def best_first(found: Candidates, n_rows: int, top: int, priority: np.ndarray) -> np.ndarray:
    """Return each row's `top` best candidates, and `NO_ITEM` where it has too few.

    `priority` is a permutation of the items: of two equal scores, the higher priority wins.
    """
    bits = found.scores.view(np.int32).astype(np.int64)
    ranks = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # integers in the order of the floats
    keys = -((ranks << 32) | priority[found.items])
    starts = np.searchsorted(found.rows, np.arange(n_rows + 1))
    kept = np.ones(len(keys), bool)
    for row in np.flatnonzero(np.diff(starts) > 4 * top + 64):  # many ties, too slow to sort
        part = slice(starts[row], starts[row + 1])
        kept[part] = keys[part] <= np.partition(keys[part], top)[top]
    rows, items, keys = found.rows[kept], found.items[kept], keys[kept]
    items = items[np.lexsort((keys, rows))]
    places = np.arange(len(rows)) - np.searchsorted(rows, np.arange(n_rows))[rows]
    best, listed = np.full((n_rows, top), NO_ITEM), places < top
    best[rows[listed], places[listed]] = items[listed]
    return best
