"""The best k of each row, in one pass."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from trainables import kernels
from trainables.kernels.bits import as_int
from trainables.kernels.threads import over_rows

_GROUP = 16
_MAGNITUDE, _INFINITY = np.int32(0x7FFFFFFF), np.int32(0x7F800000)


def top_k(scores: Tensor, k: int, priority: Tensor) -> Tensor:
    """Return each row's k best columns, best first.

    `priority` is a permutation of the columns: of two equal scores, the higher priority wins.
    A row that holds a NaN comes back filled with -1.
    """
    if not kernels.compiled(scores):
        return _portable_top_k(scores, k, priority)
    rows, found = scores.contiguous().numpy(), np.empty((len(scores), k), np.int64)
    priorities = priority.numpy()
    over_rows(lambda part: _top_of_rows(rows[part], priorities, found[part]), len(rows), 16)
    return torch.from_numpy(found)


def _portable_top_k(scores: Tensor, k: int, priority: Tensor) -> Tensor:
    """`torch.topk` promises no order among ties, so it is trusted only for the k-th score."""
    kth = scores.topk(k).values[:, -1:]
    claims = torch.where(scores == kth, priority.int(), -1)
    claims.masked_fill_(scores > kth, len(priority))
    best = claims.topk(k, sorted=False).indices
    best = best.gather(1, priority[best].argsort(descending=True))
    best = best.gather(1, scores.gather(1, best).argsort(descending=True, stable=True))
    return best.masked_fill_(scores.isnan().any(1, keepdim=True), -1)


@numba.njit(cache=True, nogil=True)
def _top_of_rows(scores: np.ndarray, priority: np.ndarray, best: np.ndarray) -> None:
    """Fill each row of `best` with the columns of the highest scores, best first.

    The columns form groups, and one pass finds each group's maximum. The k-th largest of those is
    a lower bound for the top k, so only the groups that reach it are read again. A candidate's
    score and priority make one integer key, and the keys are sorted by counting.
    """
    width, k = scores.shape[1], best.shape[1]
    stride = -(-width // _GROUP)
    column_of = np.empty(width, np.int64)
    for column in range(width):
        column_of[priority[column]] = column
    peaks = np.empty(stride, np.int32)
    keys, top = np.empty(2 * k + _GROUP, np.int64), np.empty(k, np.int64)
    for n in range(len(scores)):
        row = scores[n]
        highest = _find_peaks(row, peaks)
        if highest > _INFINITY:
            best[n] = -1
            continue
        bar, held = _kth_largest(peaks, k, highest), 0
        least_key = np.int64(bar) << 32
        for group in range(stride):
            if peaks[group] < bar:
                continue
            for column in range(group, width, stride):
                rank = _rank(row[np.uint64(column)])
                if rank >= bar:
                    keys[held] = (np.int64(rank) << 32) | priority[column]
                    held += keys[held] >= least_key
            if held > 2 * k:  # many ties
                _sort_largest(keys[:held], top)
                for place in range(k):
                    keys[place] = top[place]
                held, least_key = k, top[k - 1]
        _sort_largest(keys[:held], top)
        for place in range(k):
            best[n, place] = column_of[top[place] & 0xFFFFFFFF]


@numba.njit
def _rank(value: Any) -> Any:
    """Return an integer in the order of the floats, with NaN on top. Integers' maxima vectorise."""
    bits = as_int(value)
    size = np.int32(bits & _MAGNITUDE)
    return np.int32(size if bits >= 0 or size > _INFINITY else -size)


@numba.njit
def _find_peaks(row: np.ndarray, peaks: np.ndarray) -> Any:
    """Find the highest rank of each group, and of all. Group g is every `len(peaks)`-th column."""
    peaks[:] = -_INFINITY
    for first in range(0, len(row), len(peaks)):
        part = row[first : first + len(peaks)]
        for group in range(len(part)):
            peaks[group] = max(peaks[group], _rank(part[group]))
    highest = peaks[0]
    for group in range(len(peaks)):
        highest = max(highest, peaks[group])
    return highest


@numba.njit
def _kth_largest(ranks: np.ndarray, k: int, highest: Any) -> Any:
    """Return the k-th largest rank or a little less, by a bisection whose counts vectorise."""
    low, high = -np.int64(_INFINITY), np.int64(highest) + 1
    while len(ranks) >= k and high - low > 1:
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for n in range(len(ranks)):
            count = np.int32(count + (ranks[n] >= middle))
        if count < k:
            high = np.int64(middle)
        elif count <= k + k // 4:
            return middle
        else:
            low = np.int64(middle)
    return np.int32(low)


@numba.njit
def _sort_largest(keys: np.ndarray, top: np.ndarray) -> None:
    """Fill `top` with the largest of these distinct keys, in order. Counting needs no branch."""
    for n in range(len(keys)):
        key, place = keys[n], 0
        for other in range(len(keys)):
            place += keys[other] > key
        if place < len(top):
            top[place] = key
