"""The best k of each row, in one pass."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from trainables import kernels
from trainables.kernels.bits import as_int
from trainables.kernels.threads import over_rows

_CHUNK = 64
_MAGNITUDE, _INFINITY = np.int32(0x7FFFFFFF), np.int32(0x7F800000)


def top_k(scores: Tensor, k: int, priority: Tensor) -> Tensor:
    """Return each row's k best columns, best first.

    `priority` is a permutation of the columns: of two equal scores, the higher priority wins.
    A row that holds a NaN comes back filled with -1.
    """
    if not kernels.compiled(scores):
        return _portable_top_k(scores, k, priority)
    rows, found = scores.contiguous().numpy(), np.empty((len(scores), k), np.int64)
    over_rows(lambda part: _top_of_rows(rows[part], priority.numpy(), found[part]), len(rows), 16)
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
    for row in range(len(scores)):
        top_of_row(scores[row], priority, best[row])


@numba.njit
def _rank(value: Any) -> Any:
    """An integer in the order of the floats, with NaN on top. Integers' maxima vectorise."""
    bits = as_int(value)
    size = np.int32(bits & _MAGNITUDE)
    return np.int32(size if bits >= 0 or size > _INFINITY else -size)


@numba.njit(cache=True)
def top_of_row(row: np.ndarray, priority: np.ndarray, best: np.ndarray) -> None:
    """Fill `best` with the columns of the row's highest scores, best first.

    Find each chunk's maximum. The k-th largest of those is a lower bound for the top k, so
    chunks whose maximum is below it are skipped.
    """
    k, whole = len(best), len(row) // _CHUNK
    peaks = np.full(whole + 1, _INFINITY)
    for chunk in range(whole):
        peak, values = np.int32(-_INFINITY), row[chunk * _CHUNK :]
        for j in range(_CHUNK):
            peak = max(peak, _rank(values[j]))
        peaks[chunk] = peak
    bar = min(_kth_largest(peaks[:whole], k), _INFINITY)
    ranks, held = np.empty(k, np.int32), 0
    for chunk in range(whole + 1):
        if peaks[chunk] < bar:
            continue
        for column in range(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(row))):
            rank = _rank(row[np.uint64(column)])
            if rank < bar:
                continue
            if rank > _INFINITY:
                best[:] = -1
                return
            place = held
            while place > 0 and (
                rank > ranks[place - 1]
                or (rank == ranks[place - 1] and priority[column] > priority[best[place - 1]])
            ):
                if place < k:
                    best[place], ranks[place] = best[place - 1], ranks[place - 1]
                place -= 1
            if place < k:
                best[place], ranks[place], held = column, rank, min(held + 1, k)
                if held == k:
                    bar = ranks[k - 1]


@numba.njit
def _kth_largest(ranks: np.ndarray, k: int) -> Any:
    """Or a little less: a bisection that stops early. Its counts vectorise."""
    low, high = -np.int64(_INFINITY), np.int64(_INFINITY)
    for _ in range(14 if len(ranks) >= k else 0):
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for n in range(len(ranks)):
            count = np.int32(count + (ranks[n] >= middle))
        low, high = (np.int64(middle), high) if count >= k else (low, np.int64(middle))
    return np.int32(low)
