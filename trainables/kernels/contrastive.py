"""The in-batch contrastive loss and its gradient, in tiles that stay in the cache."""

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.arithmetic import (
    Coefficients,
    coefficients_of,
    exp2,
    f32,
    fit,
    horner,
    largest,
    loss_kernel,
    normalise,
    normalise_backward,
)
from trainables.kernels.blocks import mean_over_blocks
from trainables.kernels.fused import fused
from trainables.kernels.threads import one_blas_thread, over_rows

_TILE = 128
_LN2 = math.log(2)
# Cosines lie in [-1, 1], where this fit is as exact as float32.
_LOG_SOFTPLUS = fit(lambda c: np.log(np.logaddexp(0, c)), 7, -1, 1)
_HIDDEN = f32(-2)
"""Below every cosine, so that a search for the largest passes over it."""


class Terms(NamedTuple):
    """The constants of `losses.contrastive`."""

    tau: float
    gamma: float
    lambda_: float
    positives: int


def contrastive_loss(users: Tensor, items: Tensor, terms: Terms, block_size: int = 0) -> Tensor:
    """Return the loss of `losses.contrastive` over the cosines of two sets of rows, (B, d).

    A row's negatives are the other items of its block, or of the whole batch if `block_size` is 0.
    """
    return _loss(users, items, terms, block_size, own_weight=0.0)


def info_nce(
    users: Tensor, items: Tensor, tau: float, block_size: int = 0, negative_weight: float = 1
) -> Tensor:
    """Return the cross-entropy of a softmax over cosines, where row b's class is item b.

    Every other item counts `negative_weight` times in the softmax's denominator.
    """
    loss = _loss(users, items, Terms(tau, 0.0, 0.0, 1), block_size, 1 / negative_weight)
    return loss if negative_weight == 1 else loss + math.log(negative_weight)


def _loss(users: Tensor, items: Tensor, terms: Terms, size: int, own_weight: float) -> Tensor:
    """A row's own item counts `own_weight` times among its negatives."""
    if kernels.compiled(users):
        size = min(size or len(users), len(users))
        return fused(functools.partial(_compiled, terms, size, own_weight), users, items)
    portable = functools.partial(_portable, terms, own_weight)
    return mean_over_blocks(portable, size, F.normalize(users), F.normalize(items))


def _portable(terms: Terms, own_weight: float, users: Tensor, items: Tensor) -> Tensor:
    size, cosines = users.shape[1], users @ items.mT
    if size == 1:
        return cosines.sum() * 0  # a lone pair has no negative
    log_f = cosines / terms.tau
    if terms.gamma:
        log_f = log_f + terms.gamma * F.softplus(cosines).log()
    own = torch.eye(size, dtype=torch.bool, device=users.device)
    log_own_weight = math.log(own_weight) if own_weight else -math.inf
    log_negatives = torch.where(own, log_f + log_own_weight, log_f).logsumexp(2)
    loss = log_negatives - log_f.diagonal(dim1=1, dim2=2)
    if terms.lambda_:
        log_top = log_f.topk(min(terms.positives, size)).values.logsumexp(2)
        loss = loss + terms.lambda_ * (log_negatives - log_top)
    return loss.mean()


def _compiled(
    terms: Terms, size: int, own_weight: float, users: np.ndarray, items: np.ndarray
) -> tuple[float, list[np.ndarray]]:
    by_users, by_items = np.empty_like(users), np.empty_like(items)
    positives = terms.positives if terms.lambda_ else 0
    formula = (*_curves(terms.tau, terms.gamma), float(terms.lambda_), positives, own_weight)

    def whole_blocks(share: slice) -> float:
        rows = slice(share.start * size, share.stop * size)
        arrays = users[rows], items[rows], by_users[rows], by_items[rows]
        return _blocks(*arrays, size, 0, size, 1 / len(users), formula)

    def part_of_one_block(share: slice) -> tuple[float, np.ndarray]:
        arrays = users, items, by_users, np.empty_like(items)
        return _blocks(*arrays, size, share.start, share.stop, 1 / size, formula), arrays[3]

    with one_blas_thread():
        if size < len(users):
            total = sum(over_rows(whole_blocks, math.ceil(len(users) / size), 1))
        else:
            totals, shares = zip(*over_rows(part_of_one_block, size, _TILE), strict=True)
            total, by_items = sum(totals), sum(shares[1:], shares[0])
    return total / len(users), [by_users, by_items]


@functools.cache
def _curves(tau: float, gamma: float) -> tuple[Coefficients, Coefficients]:
    """Return log2 f, and the slope of log f, as polynomials of the cosine."""
    log_f = np.polynomial.Polynomial([0, 1 / tau]) + gamma * _LOG_SOFTPLUS
    degree = 7 if gamma else 1
    return coefficients_of(log_f / _LN2, degree), coefficients_of(log_f.deriv(), degree - 1)


@loss_kernel
def _blocks(
    users: np.ndarray,
    items: np.ndarray,
    by_users: np.ndarray,
    by_items: np.ndarray,
    size: int,
    first_row: int,
    last_row: int,
    weight: float,
    formula: Any,
) -> float:
    """Sum the losses of these rows of each block, and write their gradients times `weight`."""
    width, total = users.shape[1], 0.0
    unit_users, user_factors = np.empty((_TILE, width), f32), np.empty(_TILE, f32)
    unit_items, item_factors = np.empty((size, width), f32), np.empty(size, f32)
    cosines, scales = np.empty(_TILE * size, f32), np.empty(_TILE, f32)
    tile_by_items = np.empty((size, width), f32)
    for start in range(0, len(users), size):
        count = min(size, len(users) - start)
        columns, by_columns = unit_items[:count], by_items[start : start + count]
        finite = normalise(items[start : start + count], columns, item_factors)
        by_columns[:] = 0
        for first in range(first_row, min(last_row, count), _TILE):
            height = min(_TILE, min(last_row, count) - first)
            rows, by_rows = unit_users[:height], by_users[start + first : start + first + height]
            finite &= normalise(users[start + first : start + first + height], rows, user_factors)
            if not finite:
                by_users[:], by_items[:] = np.nan, np.nan
                return np.nan
            tile = cosines[: height * count].reshape(height, count)
            np.dot(rows, columns.T, tile)
            total += _into_gradient(tile, scales, first, formula)
            # The tile's rows are scaled through the narrow matrices, which costs less.
            for b in range(height):
                scales[b] *= weight
                user_factors[b] *= scales[b]
            np.dot(tile, columns, by_rows)
            normalise_backward(by_rows, rows, user_factors)
            for b in range(height):
                row, scale = rows[b], scales[b]
                for k in range(width):
                    row[k] *= scale
            np.dot(tile.T, rows, tile_by_items[:count])
            sums, added = by_columns.reshape(-1), tile_by_items.reshape(-1)
            for k in range(len(sums)):
                sums[k] += added[k]
        normalise_backward(by_columns, columns, item_factors)
    return total


@numba.njit(inline="always")
def _into_gradient(tile: np.ndarray, scales: np.ndarray, first: int, formula: Any) -> float:
    """Sum the rows' losses, and overwrite their cosines with its gradient over `scales`."""
    log_f, slope, lambda_, wanted, own_weight = formula
    if tile.shape[1] == 1:  # a lone pair has no negative
        scales[:] = 0
        return 0.0
    positives = min(wanted, tile.shape[1])
    scratch = np.empty(tile.shape[1], f32)
    best, top = np.empty(positives, np.int32), np.empty(positives, f32)
    total = 0.0
    for b in range(len(tile)):
        row, own = tile[b], first + b
        positive = row[own]
        hardest = _find_top(row, own, best, top)
        # f rises with c. Dividing each sum by its own largest term keeps small tau finite.
        negatives = _sum_of_f(row, own, hardest, log_f, slope, scratch)
        log_negatives = math.log(negatives) + _LN2 * horner(log_f, np.float64(hardest))
        loss, share = log_negatives - _LN2 * horner(log_f, np.float64(positive)), 1.0
        if own_weight:
            share = 1 / (1 + own_weight * np.exp(-loss))
            loss = np.logaddexp(np.log(own_weight), loss)
        scales[b] = (share + lambda_) / negatives
        row[own] = -horner(slope, positive) * negatives / (1 + lambda_)
        if positives:
            peak = top[0]
            tops = _sum_of_f(top, -1, peak, log_f, slope, scratch)
            log_tops = math.log(tops) + _LN2 * horner(log_f, np.float64(peak))
            loss += lambda_ * (log_negatives - log_tops)
            for k in range(positives):
                row[best[k]] -= top[k] / tops * negatives * lambda_ / (1 + lambda_)
        total += loss
    return total


@numba.njit(inline="always")
def _find_top(row: np.ndarray, own: int, best: np.ndarray, top: np.ndarray) -> Any:
    """Fill `top` with the row's largest cosines, in order, and `best` with their columns.

    Return the largest cosine outside column `own`.
    """
    positive, row[own] = row[own], _HIDDEN
    hardest = peak = largest(row)
    own_is_left = True
    for k in range(len(top)):
        if k and best[k - 1] != own:
            peak = largest(row)
        if own_is_left and positive >= peak:
            best[k], top[k], own_is_left = own, positive, False
        else:
            best[k], top[k] = _column_of(row, peak), peak
            row[best[k]] = _HIDDEN
    for k in range(len(top)):
        row[best[k]] = top[k]
    row[own] = positive
    return hardest


@numba.njit
def _column_of(row: np.ndarray, value: Any) -> Any:
    column = np.int32(0)
    for j in range(len(row)):
        column = max(column, np.int32(j) if row[j] == value else np.int32(0))
    return column


@numba.njit(inline="always")
def _sum_of_f(
    cosines: np.ndarray, left_out: int, peak: Any, log_f: Any, slope: Any, scratch: np.ndarray
) -> Any:
    """Sum f(c) / f(peak) over all columns but one, and overwrite each c with its derivative.

    One loop would be a chain of dependent steps too long for the processor to overlap.
    """
    total, shift = f32(0), horner(log_f, peak)
    for j in range(len(cosines)):
        scratch[j] = horner(log_f, cosines[j]) - shift
        cosines[j] = horner(slope, cosines[j])
    if left_out >= 0:
        scratch[left_out] = -np.inf
    for j in range(len(cosines)):
        term = exp2(scratch[j])
        cosines[j] *= term
        total += term
    return total
