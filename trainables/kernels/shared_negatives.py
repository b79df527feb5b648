"""BPR and the sampled softmax over shared negatives, compiled with their gradients.

They serve float32 on the CPU. Elsewhere the losses' own formulas run, as batched products.
"""

import functools
import math
from typing import Any

import numba
import numpy as np
from torch import Tensor

from trainables.kernels.arithmetic import (
    coefficients_of,
    dot,
    exp2,
    f32,
    fit,
    horner,
    largest,
    loss_kernel,
    normalise,
    normalise_backward,
)
from trainables.kernels.fused import fused
from trainables.kernels.threads import one_blas_thread, over_rows

_LOG2_E = f32(1 / math.log(2))
_LOG1P_OVER_X = coefficients_of(fit(lambda x: np.log1p(x) / x, 8, 0, 1), 8)
_SCORES_IN_CACHE = 1 << 16


def bpr(users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
    """Return the mean of softplus(negative score - positive score), for `BatchVectors`' shapes."""
    return fused(functools.partial(_compiled, 0.0), users, items, negatives)


def sampled_softmax(users: Tensor, items: Tensor, negatives: Tensor, tau: float) -> Tensor:
    """Return the cross-entropy of a softmax over the cosines of a pair's item and its negatives."""
    return fused(functools.partial(_compiled, float(tau)), users, items, negatives)


def _compiled(tau: float, *vectors: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """A `tau` of 0 stands for BPR."""
    gradients = [np.empty_like(each) for each in vectors]
    pairs, (groups, size, _) = len(vectors[0]), vectors[2].shape

    def work(share: slice) -> float:
        return _groups(vectors, tuple(gradients), share.start, share.stop, tau)

    with one_blas_thread():
        return sum(over_rows(work, groups, math.ceil(128 / size))) / pairs, gradients


@loss_kernel
def _groups(vectors: Any, gradients: Any, first_group: int, last_group: int, tau: float) -> float:
    """Sum the losses of these groups' pairs, and write the gradients of the batch's mean."""
    (users, items, negatives), (by_users, by_items, by_negatives) = vectors, gradients
    _, size, width = negatives.shape
    tallest, weight, total = min(size, _SCORES_IN_CACHE // size), f32(1 / len(users)), 0.0
    unit, factors = np.empty((3, size, width), f32), np.empty((3, size), f32)
    scores, by_own = np.empty((tallest, size), f32), np.empty(tallest, f32)
    tile_by_columns = np.empty((size, width), f32)
    for group in range(first_group, last_group):
        start, stop = group * size, min((group + 1) * size, len(users))
        rows, own, columns = users[start:stop], items[start:stop], negatives[group]
        by_rows, by_owns = by_users[start:stop], by_items[start:stop]
        by_columns = by_negatives[group]
        if tau:
            finite = normalise(rows, unit[0], factors[0]) & normalise(own, unit[1], factors[1])
            if not (normalise(columns, unit[2], factors[2]) and finite):
                total = np.nan
            rows, own, columns = unit[0, : len(rows)], unit[1, : len(rows)], unit[2]
        for first in range(0, len(rows), tallest):
            last = min(first + tallest, len(rows))
            tile = scores[: last - first]
            np.dot(rows[first:last], columns.T, tile)
            for b in range(len(tile)):
                positive = dot(rows[first + b], own[first + b])
                if tau:
                    loss, by_own[b] = softmax_row(tile[b], positive, f32(1 / tau), weight)
                else:
                    loss, by_own[b] = _bpr_row(tile[b], positive, weight)
                total += loss
            np.dot(tile, columns, by_rows[first:last])
            for b in range(first, last):
                _add_own(rows[b], own[b], by_own[b - first], by_rows[b], by_owns[b])
            np.dot(tile.T, rows[first:last], tile_by_columns if first else by_columns)
            if first:
                by_columns += tile_by_columns
        if tau:
            normalise_backward(by_rows, rows, factors[0])
            normalise_backward(by_owns, own, factors[1])
            normalise_backward(by_columns, columns, factors[2])
    return total


@numba.njit(inline="always")
def _add_own(
    user: np.ndarray, item: np.ndarray, by_score: Any, by_user: np.ndarray, by_item: np.ndarray
) -> None:
    for k in range(len(user)):
        by_user[k] += by_score * item[k]
    for k in range(len(user)):
        by_item[k] = by_score * user[k]


@numba.njit(inline="always")
def _bpr_row(scores: np.ndarray, positive: Any, weight: Any) -> tuple[Any, Any]:
    """Return a pair's loss and its gradient by `positive`. Overwrite `scores` with theirs."""
    loss, by_positive, share = f32(0), f32(0), weight / f32(len(scores))
    for j in range(len(scores)):
        gap = scores[j] - positive
        small = exp2(-abs(gap) * _LOG2_E)
        loss += f32(0.5) * (gap + abs(gap)) + small * horner(_LOG1P_OVER_X, small)
        slope = share * (f32(1) if gap > 0 else small) / (f32(1) + small)
        scores[j] = slope
        by_positive -= slope
    return loss / len(scores), by_positive


@numba.njit(inline="always")
def softmax_row(cosines: np.ndarray, positive: Any, sharpness: Any, weight: Any) -> tuple[Any, Any]:
    """Return a pair's loss and its gradient by `positive`. Overwrite `cosines` with theirs."""
    peak, total = largest(cosines), f32(0)
    for j in range(len(cosines)):
        term = exp2((cosines[j] - peak) * (sharpness * _LOG2_E))
        cosines[j] = term
        total += term
    gap = math.log(total) + np.float64(peak - positive) * sharpness
    slope = f32(weight * sharpness / (1 + np.exp(-gap)))
    for j in range(len(cosines)):
        cosines[j] *= slope / total
    return np.logaddexp(0.0, gap), -slope
