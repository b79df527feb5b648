"""The in-batch contrastive loss, with its gradient, in blocks that stay in cache."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.bits import as_float
from trainables.kernels.threads import over_rows
from trainables.kernels.topk import top_of_row

_BLOCK = 128
f32 = np.float32
Coefficients = tuple[np.float32, ...]


class Terms(NamedTuple):
    tau: float
    gamma: float
    lambda_: float
    positives: int


def contrastive_loss(users: Tensor, items: Tensor, terms: Terms) -> Tensor:
    """The loss of `losses.contrastive`, for rows of unit length."""
    if len(users) == 1:
        return (users * items).sum() * 0  # a lone pair has no negative
    terms = terms._replace(positives=min(terms.positives, len(users)))
    if kernels.compiled(users):
        return _Fused.apply(users, items, terms, False)
    cosines = users @ items.T
    log_f = cosines / terms.tau + terms.gamma * F.softplus(cosines).log()
    own = torch.eye(len(users), dtype=torch.bool, device=users.device)
    log_negatives = log_f.masked_fill(own, -math.inf).logsumexp(1)
    loss = log_negatives - log_f.diagonal()
    if terms.lambda_:
        log_top = log_f.topk(terms.positives).values.logsumexp(1)
        loss = loss + terms.lambda_ * (log_negatives - log_top)
    return loss.mean()


def info_nce(users: Tensor, items: Tensor, tau: float) -> Tensor:
    """The same with no weight and no potential positives, and a row's own item in its sum."""
    if kernels.compiled(users) and len(users) > 1:
        return _Fused.apply(users, items, Terms(tau, 0.0, 0.0, 1), True)
    return -(users @ items.T / tau).log_softmax(1).diagonal().mean()


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, users: Tensor, items: Tensor, terms: Terms, with_own: bool) -> Tensor:
        users, items, size = users.detach(), items.detach(), len(users)
        by_users, curves = torch.empty_like(users), _curves(terms.tau, terms.gamma)

        def work(share: slice) -> tuple[float, Tensor]:
            buffer, by_items = users.new_empty(_BLOCK, size), items.new_zeros(items.T.shape)
            total = 0.0
            for first in range(share.start, share.stop, _BLOCK):
                part = slice(first, min(first + _BLOCK, share.stop))
                rows = users[part]
                block, scales = (
                    torch.mm(rows, items.T, out=buffer[: len(rows)]),
                    rows.new_empty(len(rows), 1),
                )
                total += _into_gradient(
                    block.numpy(), scales.numpy(), first, *curves, *terms[2:], with_own
                )
                torch.mm(block, items, out=by_users[part]).mul_(scales)
                by_items.addmm_((rows * scales).T, block)
            return total, by_items

        totals, by_items = zip(*over_rows(work, size, _BLOCK), strict=True)
        ctx.save_for_backward(by_users, sum(by_items[1:], by_items[0]).T)
        return users.new_tensor(sum(totals) / size)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        by_users, by_items = ctx.saved_tensors
        scale = gradient / len(by_users)
        return by_users * scale, by_items * scale, None, None


def _fit(function: Callable, degree: int, reach: float = 1) -> np.polynomial.Polynomial:
    fit = np.polynomial.Chebyshev.interpolate(function, degree, domain=[-reach, reach])
    return fit.convert(kind=np.polynomial.Polynomial)


def _horner_coefficients(polynomial: np.polynomial.Polynomial, degree: int) -> Coefficients:
    return tuple(np.pad(polynomial.coef, (0, degree - polynomial.degree()))[::-1].astype(f32))


# Cosines lie in [-1, 1], where these fits are as exact as float32.
_LOG_SOFTPLUS = _fit(lambda c: np.log(np.logaddexp(0, c)), 7)
_EXP2 = _horner_coefficients(_fit(np.exp2, 6, reach=0.5), 6)
_LN2 = math.log(2)


@functools.cache
def _curves(tau: float, gamma: float) -> tuple[Coefficients, Coefficients]:
    """log2 f, and the slope of log f, as polynomials of the cosine."""
    log_f = np.polynomial.Polynomial([0, 1 / tau]) + gamma * _LOG_SOFTPLUS
    return _horner_coefficients(log_f / _LN2, 7), _horner_coefficients(log_f.deriv(), 6)


@numba.njit(fastmath={"contract"})
def _horner(coefficients: Any, x: Any) -> Any:
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@numba.njit(fastmath={"contract"})
def _exp2(x: Any) -> Any:
    """For x <= 0, in arithmetic that vectorises; libm's does not."""
    power = max(x, f32(-100))
    whole = np.floor(power + f32(0.5))
    return _horner(_EXP2, power - whole) * as_float(np.int32((np.int32(whole) + 127) << 23))


# As a function of its own it would exist in two builds that sum in different orders: one for the
# process that compiles it, and one for those that load it from the cache.
@numba.njit(inline="always")
def _sum_of_f(
    cosines: np.ndarray, largest: Any, log_f: Any, slope: Any, scratch: np.ndarray
) -> Any:
    """Sum f(c) / f(largest), and overwrite each c with the derivative of its term.

    One loop would be a chain of dependent steps too long for the processor to overlap.
    """
    total, shift = f32(0), _horner(log_f, largest)
    for j in range(len(cosines)):
        scratch[j] = _horner(log_f, cosines[j]) - shift
        cosines[j] = _horner(slope, cosines[j])
    for j in range(len(cosines)):
        term = _exp2(scratch[j])
        cosines[j] *= term
        total += term
    return total


# Sums may be reordered, but NaN must survive, so that a diverged model fails.
@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")
def _into_gradient(
    block: np.ndarray,
    scales: np.ndarray,
    first: int,
    log_f: Any,
    slope: Any,
    lambda_: float,
    positives: int,
    with_own: bool,
) -> float:
    """Sum the rows' losses, and overwrite their cosines with its gradient over `scales`."""
    priority, scratch = np.arange(block.shape[1]), np.empty(block.shape[1], f32)
    best = np.empty(max(positives, 2), np.int64)
    top = np.empty(positives, f32)
    total = 0.0
    for b in range(len(block)):
        row, own = block[b], first + b
        top_of_row(row, priority, best)
        if best[0] < 0:
            return np.nan
        for k in range(positives):
            top[k] = row[best[k]]
        positive, largest = row[own], top[0]
        # f rises with c. Dividing each sum by its own largest term keeps small tau finite.
        hardest = row[best[1] if best[0] == own else best[0]]
        negatives = _sum_of_f(row[:own], hardest, log_f, slope, scratch)
        negatives += _sum_of_f(row[own + 1 :], hardest, log_f, slope, scratch)
        tops = _sum_of_f(top, largest, log_f, slope, scratch)
        log_negatives = math.log(negatives) + _LN2 * _horner(log_f, np.float64(hardest))
        log_tops = math.log(tops) + _LN2 * _horner(log_f, np.float64(largest))
        loss, share = log_negatives - _LN2 * _horner(log_f, np.float64(positive)), 1.0
        if with_own:
            loss, share = np.logaddexp(0.0, loss), 1 / (1 + np.exp(-loss))
        total += loss + lambda_ * (log_negatives - log_tops)
        scales[b, 0] = (share + lambda_) / negatives
        row[own] = -_horner(slope, positive) * negatives / (1 + lambda_)
        for k in range(positives):
            row[best[k]] -= top[k] / tops * negatives * lambda_ / (1 + lambda_)
    return total
