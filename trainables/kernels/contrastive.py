"""The in-batch contrastive loss, with its gradient, in blocks that stay in cache."""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
import torch.nn.functional as F
from numba.extending import intrinsic
from torch import Tensor

from trainables import kernels
from trainables.kernels.topk import top_of_row

_BLOCK = 128
f32 = np.float32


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
        size = len(users)
        by_users, by_items = torch.empty_like(users), torch.zeros_like(items)
        buffer = users.new_empty(min(_BLOCK, size), size)
        total = 0.0
        for first in range(0, size, _BLOCK):
            rows = users[first : first + _BLOCK]
            block = torch.mm(rows, items.T, out=buffer[: len(rows)])
            total += _into_gradient(
                block.numpy(), first, f32(1 / terms.tau), f32(terms.gamma), *terms[2:], with_own
            )
            torch.mm(block, items, out=by_users[first : first + _BLOCK])
            by_items.addmm_(block.T, rows)
        ctx.save_for_backward(by_users, by_items)
        return users.new_tensor(total / size)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        by_users, by_items = ctx.saved_tensors
        scale = gradient / len(by_users)
        return by_users * scale, by_items * scale, None, None


def _horner_coefficients(polynomial: np.polynomial.Polynomial) -> tuple[np.float32, ...]:
    return tuple(polynomial.coef[::-1].astype(f32))


# Cosines lie in [-1, 1], where these fits are as exact as float32.
_FIT = np.polynomial.Chebyshev.interpolate(lambda c: np.log(np.logaddexp(0, c)), 7).convert(
    kind=np.polynomial.Polynomial
)
_LOG_SOFTPLUS = _horner_coefficients(_FIT)
_LOG_SOFTPLUS_SLOPE = _horner_coefficients(_FIT.deriv())
_EXP2 = _horner_coefficients(
    np.polynomial.Chebyshev.interpolate(np.exp2, 6, domain=[-0.5, 0.5]).convert(
        kind=np.polynomial.Polynomial
    )
)

# Sums may be reordered, but NaN must survive, so that a diverged model fails.
_vectorised = numba.njit(cache=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")


def _bit_cast(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), generate


_as_float: Any = intrinsic(_bit_cast)


@numba.njit(fastmath={"contract"})
def _horner(coefficients: Any, x: Any) -> Any:
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@numba.njit(fastmath={"contract"})
def _exp(x: Any) -> Any:
    """exp(x) for x <= 0, in arithmetic that vectorises; libm's does not."""
    power = max(x * f32(math.log2(math.e)), f32(-100))
    whole = np.floor(power + f32(0.5))
    return _horner(_EXP2, power - whole) * _as_float(np.int32((np.int32(whole) + 127) << 23))


@numba.njit(fastmath={"contract"})
def _log_ratio(c: Any, reference: Any, inverse_tau: Any, gamma: Any) -> Any:
    """log f(c) - log f(reference)"""
    weight = _horner(_LOG_SOFTPLUS, c) - _horner(_LOG_SOFTPLUS, reference)
    return (c - reference) * inverse_tau + gamma * weight


@numba.njit(fastmath={"contract"})
def _slope(c: Any, inverse_tau: Any, gamma: Any) -> Any:
    """d log f / dc"""
    return inverse_tau + gamma * _horner(_LOG_SOFTPLUS_SLOPE, c)


@_vectorised
def _sum_of_f(cosines: np.ndarray, largest: Any, inverse_tau: Any, gamma: Any) -> Any:
    """Sum f(c) / f(largest), and overwrite each c with the derivative of its term."""
    total = f32(0)
    for j in range(len(cosines)):
        term = _exp(_log_ratio(cosines[j], largest, inverse_tau, gamma))
        cosines[j] = term * _slope(cosines[j], inverse_tau, gamma)
        total += term
    return total


@_vectorised
def _into_gradient(
    block: np.ndarray,
    first: int,
    inverse_tau: Any,
    gamma: Any,
    lambda_: float,
    positives: int,
    with_own: bool,
) -> float:
    """Sum the rows' losses, and overwrite their cosines with the sum's gradient."""
    priority = np.arange(block.shape[1])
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
        negatives = _sum_of_f(row[:own], hardest, inverse_tau, gamma)
        negatives += _sum_of_f(row[own + 1 :], hardest, inverse_tau, gamma)
        tops = _sum_of_f(top, largest, inverse_tau, gamma)

        loss, share = math.log(negatives) - _log_ratio(positive, hardest, inverse_tau, gamma), 1.0
        if with_own:
            loss, share = np.logaddexp(0.0, loss), 1 / (1 + np.exp(-loss))
        total += loss
        lead = _log_ratio(largest, hardest, inverse_tau, gamma)
        total += lambda_ * (math.log(negatives / tops) - lead)

        scale = f32((share + lambda_) / negatives)
        for j in range(len(row)):
            row[j] *= scale
        row[own] = -share * _slope(positive, inverse_tau, gamma)
        for k in range(positives):
            row[best[k]] -= lambda_ * top[k] / tops
    return total
