"""Small pieces of the compiled losses, written so that their loops vectorise.

The larger ones are inlined. As functions of their own they would exist in two builds that sum in
different orders: one for the process that compiles them, and one for those that load the cache.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from trainables.kernels.bits import as_float, ordered, unordered

f32 = np.float32
Coefficients = tuple[np.float32, ...]

# Sums may be reordered, but NaN must survive, so that a diverged model fails.
loss_kernel = numba.njit(
    cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy"
)


def fit(function: Callable, degree: int, low: float, high: float) -> np.polynomial.Polynomial:
    """Return a polynomial that is close to `function` between `low` and `high`."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return series.convert(kind=np.polynomial.Polynomial)


def coefficients_of(polynomial: np.polynomial.Polynomial, degree: int) -> Coefficients:
    """Return `degree + 1` coefficients for `horner`, the highest power first."""
    return tuple(np.pad(polynomial.coef, (0, degree - polynomial.degree()))[::-1].astype(f32))


_EXP2 = coefficients_of(fit(np.exp2, 6, -0.5, 0.5), 6)


@numba.njit(fastmath={"contract"})
def horner(coefficients: Any, x: Any) -> Any:
    """Evaluate a polynomial."""
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@numba.njit(fastmath={"contract"})
def exp2(x: Any) -> Any:
    """Return 2^x for x <= 0, as exactly as float32 holds it. The C library's does not vectorise."""
    power = max(x, f32(-100))
    whole = np.floor(power + f32(0.5))
    return horner(_EXP2, power - whole) * as_float(np.int32((np.int32(whole) + 127) << 23))


@numba.njit
def largest(row: np.ndarray) -> Any:
    """Return the maximum of a row."""
    peak = ordered(row[0])
    for j in range(len(row)):
        peak = max(peak, ordered(row[j]))
    return unordered(peak)


@numba.njit(inline="always")
def dot(left: np.ndarray, right: np.ndarray) -> Any:
    """Return the dot product of two short vectors."""
    total = f32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@numba.njit(inline="always")
def normalise(rows: np.ndarray, unit: np.ndarray, factors: np.ndarray) -> bool:
    """Scale `rows` into `unit`, by `factors`. Return whether every length was finite."""
    finite = True
    for n in range(len(rows)):
        row, scaled = rows[n], unit[n]
        length = np.sqrt(dot(row, row))
        finite &= np.isfinite(length)
        factor = f32(1) / length if length > 1e-12 else f32(0)
        factors[n] = factor
        for k in range(len(row)):
            scaled[k] = row[k] * factor
    return finite


@numba.njit(inline="always")
def normalise_backward(gradients: np.ndarray, unit: np.ndarray, factors: np.ndarray) -> None:
    """Turn gradients by `normalise`'s unit rows into gradients by its input, in place."""
    for n in range(len(gradients)):
        gradient, direction, factor = gradients[n], unit[n], factors[n]
        along = dot(gradient, direction)
        for k in range(len(gradient)):
            gradient[k] = (gradient[k] - along * direction[k]) * factor
