"""One side of an iALS sweep: a small ridge regression for each row, by conjugate gradients."""

import numba
import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from trainables.kernels.arithmetic import dot, f32, loss_kernel
from trainables.kernels.threads import over_rows


def solve_rows(
    pairs: scipy.sparse.csr_array,
    start: Tensor,
    others: Tensor,
    unseen_weight: float,
    ridges: Tensor,
    steps: int,
) -> Tensor:
    """Return `start` with each row x moved `steps` steps towards the solution of

        (sum of v v' + unseen_weight * others' others + ridge I) x = sum of v

    where v runs over the rows of `others` that `pairs` gives x. In the eigenbasis of the Gram
    matrix that term is diagonal, so a step costs only a pass over the row's pairs.
    """
    spectrum, basis = torch.linalg.eigh(others.T @ others)
    rows, rotated = (start @ basis).numpy(), (others @ basis).numpy()
    spectrum = spectrum.clamp(min=0)

    def solve(part: slice) -> None:
        shared = pairs.indices, rotated, spectrum.numpy(), f32(unseen_weight), steps
        _solve(rows[part], pairs.indptr[part.start :], ridges.numpy()[part], *shared)

    over_rows(solve, len(rows), 256)
    return torch.from_numpy(rows) @ basis.T


@loss_kernel
def pair_scores(
    users: np.ndarray, items: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return `left[users[n]] . right[items[n]]` for each n, without gathering the rows."""
    scores = np.empty(len(users), f32)
    for n in range(len(users)):
        scores[n] = dot(left[users[n]], right[items[n]])
    return scores


@loss_kernel
def _solve(
    rows: np.ndarray,
    starts: np.ndarray,
    ridges: np.ndarray,
    columns: np.ndarray,
    others: np.ndarray,
    spectrum: np.ndarray,
    unseen_weight: np.float32,
    steps: int,
) -> None:
    work = np.empty((5, rows.shape[1]), f32)
    diagonal, scale, residual, direction, product = work[0], work[1], work[2], work[3], work[4]
    for n in range(len(rows)):
        x, own = rows[n], columns[starts[n] : starts[n + 1]]
        # The preconditioner takes the row's own v to be a fair sample of `others`.
        share = f32(len(own) / len(others))
        for k in range(len(x)):
            diagonal[k] = unseen_weight * spectrum[k] + ridges[n]
            scale[k] = f32(1) / (diagonal[k] + share * spectrum[k])
        _multiply(x, own, others, diagonal, f32(1), product)
        for k in range(len(x)):
            residual[k], direction[k] = -product[k], 0
        previous = f32(1)
        for _ in range(steps):
            size = f32(0)
            for k in range(len(x)):
                size += residual[k] * residual[k] * scale[k]
            if size < 1e-20:
                break
            kept, previous = size / previous, size
            for k in range(len(x)):
                direction[k] = residual[k] * scale[k] + kept * direction[k]
            _multiply(direction, own, others, diagonal, f32(0), product)
            length = size / dot(direction, product)
            for k in range(len(x)):
                x[k] += length * direction[k]
                residual[k] -= length * product[k]


@numba.njit(inline="always")
def _multiply(
    x: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    diagonal: np.ndarray,
    target: np.float32,
    product: np.ndarray,
) -> None:
    """product = diagonal * x + the sum of (v . x - target) v over the `own` rows v of `others`."""
    for k in range(len(x)):
        product[k] = diagonal[k] * x[k]
    for column in own:
        other = others[column]
        error = dot(other, x) - target
        for k in range(len(x)):
            product[k] += error * other[k]
