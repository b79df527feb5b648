"""The normalised user-item matrix, and its leading singular vectors."""

import math
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from trainables import kernels
from trainables.data import Interactions
from trainables.kernels import csr
from trainables.kernels.sparse import keep_arrays

_TOLERANCE, _MOST_ROUNDS = 1e-4, 50
_LARGEST_GAIN, _MOST_STEPS = 1e5, 40
"""Limits on one round of filtering. With more gain, float32 would lose the weaker vectors."""
_COLUMNS_AT_ONCE = 64


def degree_power(degrees: np.ndarray, exponent: float) -> np.ndarray:
    """Return `degrees ** exponent`, and 0 for a degree of 0."""
    powers = np.where(degrees > 0, degrees, 1) ** float(exponent)
    return np.where(degrees > 0, powers, 0).astype(np.float32)


def normalised(pairs: Interactions) -> scipy.sparse.csr_array:
    """Return `Du^-1/2 R Di^-1/2`. If the pairs have weights, a degree is their sum."""
    matrix = pairs.matrix()
    matrix.data *= degree_power(pairs.user_weights, -0.5)[pairs.users]
    matrix.data *= degree_power(pairs.item_weights, -0.5)[pairs.items]
    return matrix


class _Product(nn.Module):
    """Multiplies a table by a constant sparse matrix of any shape, with no gradient."""

    starts: Tensor
    columns: Tensor
    weights: Tensor

    def __init__(self, matrix: scipy.sparse.csr_array) -> None:
        super().__init__()
        keep_arrays(self, starts=matrix.indptr, columns=matrix.indices, weights=matrix.data)

    def forward(self, table: Tensor) -> Tensor:
        return csr.product(self.starts, self.columns, self.weights, table)


class _TanhOfProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, product: _Product, transposed: _Product) -> Tensor:
        result = product(table)
        if kernels.compiled(result):  # NumPy's is several times faster than torch's
            np.tanh(result.numpy(), out=result.numpy())
        else:
            result.tanh_()
        ctx.transposed = transposed
        ctx.save_for_backward(result)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        by_product = torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)
        return ctx.transposed(by_product), None, None


class NormalisedMatrix(nn.Module):
    """`Rn = Du^-1/2 R Di^-1/2`, and through it the items' matrix `P = Rn' Rn`, never formed."""

    def __init__(self, pairs: Interactions) -> None:
        super().__init__()
        matrix = normalised(pairs)
        self.n_items = pairs.n_items
        self.to_users, self.to_items = _Product(matrix), _Product(matrix.T.tocsr())

    def blur(self, signals: Tensor) -> Tensor:
        """Return `P @ signals`, where a signal is a column with one entry an item."""
        return self.to_items(self.to_users(signals))

    def tanh_to_users(self, items: Tensor) -> Tensor:
        """Return `tanh(Rn @ items)`, with its gradient."""
        return _TanhOfProduct.apply(items, self.to_users, self.to_items)

    def tanh_to_items(self, users: Tensor) -> Tensor:
        """Return `tanh(Rn' @ users)`, with its gradient."""
        return _TanhOfProduct.apply(users, self.to_items, self.to_users)

    def leading_vectors(self, rank: int) -> Tensor:
        """Return the top right singular vectors of Rn as columns: fewer, if its rank is lower.

        This is subspace iteration with a Chebyshev filter. Unlike ARPACK it works on all vectors
        at once, so it spends its time in dense products, and it finds every copy of the singular
        value 1, of which each connected component has one.
        """
        width = min(self.n_items, rank + max(16, rank // 4))
        basis = torch.randn(self.n_items, width, generator=torch.Generator().manual_seed(0))
        basis = self.blur(basis) if width < self.n_items else basis
        for _ in range(_MOST_ROUNDS):
            basis = torch.linalg.qr(basis).Q.contiguous()
            blurred = self.blur(basis)
            values, rotation = torch.linalg.eigh(basis.T @ blurred)
            basis, values, wanted = basis @ rotation, values.clamp(min=0), slice(-rank, None)
            residuals = blurred @ rotation[:, wanted] - basis[:, wanted] * values[wanted]
            if residuals.norm(dim=0).max() < _TOLERANCE:
                break
            for columns in basis.split(_COLUMNS_AT_ONCE, dim=1):
                columns.copy_(self._filtered(columns.contiguous(), float(values[0])))
        # The vectors of a singular value of 0 are arbitrary.
        return basis[:, wanted][:, values[wanted] > _TOLERANCE].flip(1)

    def _filtered(self, signals: Tensor, cut: float) -> Tensor:
        """Apply a polynomial of P that is small on [0, cut], and grows steeply from there to 1."""
        cut = min(max(cut, _TOLERANCE), 0.99)
        steps = min(_MOST_STEPS, int(math.log(_LARGEST_GAIN) / math.acosh(2 / cut - 1)))
        earlier, latest = signals, self.blur(signals).mul_(2 / cut).sub_(signals)
        for _ in range(steps - 1):
            later = self.blur(latest).mul_(4 / cut).sub_(latest, alpha=2).sub_(earlier)
            earlier, latest = latest, later
        return latest
