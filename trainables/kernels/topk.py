"""The best k of each row, in one pass."""

import numba
import numpy as np
import torch
from torch import Tensor

from trainables import kernels

_CHUNK = 64


def top_k(scores: Tensor, k: int, priority: Tensor) -> Tensor:
    """Each row's k best columns, best first. `priority`, a permutation, breaks ties.

    A row that holds a NaN comes back filled with -1.
    """
    if not kernels.compiled(scores):
        order = priority.argsort(descending=True)
        best = order[scores[:, order].topk(k).indices]
        return best.masked_fill_(scores.isnan().any(1, keepdim=True), -1)
    best = torch.empty(len(scores), k, dtype=torch.int64)
    _top_of_rows(scores.contiguous().numpy(), priority.numpy(), best.numpy())
    return best


@numba.njit(cache=True)
def _top_of_rows(scores: np.ndarray, priority: np.ndarray, best: np.ndarray) -> None:
    for row in range(len(scores)):
        top_of_row(scores[row], priority, best[row])


@numba.njit(cache=True)
def top_of_row(row: np.ndarray, priority: np.ndarray, best: np.ndarray) -> None:
    k, held, bar = len(best), 0, np.float32(-np.inf)
    for start in range(0, len(row), _CHUNK):
        chunk = row[start : start + _CHUNK]
        # Counting vectorises, and nearly every chunk lies wholly below the bar.
        below = np.int32(0)
        for j in range(len(chunk)):
            below = np.int32(below + (chunk[j] < bar))
        if below == len(chunk):
            continue
        for j in range(len(chunk)):
            value, column = chunk[j], start + j
            if value < bar:
                continue
            if np.isnan(value):
                best[:] = -1
                return
            place = held
            while place > 0:
                rival = best[place - 1]
                if value < row[rival] or (
                    value == row[rival] and priority[column] < priority[rival]
                ):
                    break
                if place < k:
                    best[place] = rival
                place -= 1
            if place < k:
                best[place] = column
                held = min(held + 1, k)
                if held == k:
                    bar = row[best[k - 1]]
