import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from trainables.portable.form import HistoryForm, Users

_USERS_AT_ONCE = 64

Product = Callable[[csr_array, np.ndarray], np.ndarray]
_products: list[Product] = [operator.matmul]


@contextmanager
def using_product(product: Product) -> Iterator[None]:
    """Let every filter use a faster sparse product, which must give SciPy's very bits."""
    _products.append(product)
    try:
        yield
    finally:
        _products.remove(product)


@dataclass(frozen=True, eq=False)
class PolynomialFilter(HistoryForm):
    """Scores a history x by `S (f(P) x / S + g(P) B V V' x / (B S))`, where `P = Rn' Rn`.

    S and B are diagonal. The polynomials f and g are Chebyshev series in `I - 2P`.
    """

    normalised: csr_array
    """Rn."""
    vectors: np.ndarray
    """V: the leading eigenvectors of P, as columns."""
    series: np.ndarray
    """Row k has the k-th coefficient of f, and that of g."""
    scales: np.ndarray
    """The diagonal of S. An item that no user has gets 0, here and in the inverse."""
    low_pass_scales: np.ndarray
    """The diagonal of B."""

    def scores(self, users: Users) -> np.ndarray:
        rows = self.rows(users)
        scores = np.empty(rows.shape, np.float32)
        for first in range(0, len(users), _USERS_AT_ONCE):
            part = slice(first, first + _USERS_AT_ONCE)
            scores[part] = self._filtered(rows[part]).T
        return scores

    def _filtered(self, rows: csr_array) -> np.ndarray:
        """Return a column of scores for each history, by Clenshaw's recurrence."""
        signal = _divided(rows, self.scales)
        coordinates = _divided(signal, self.low_pass_scales) @ self._precise_vectors
        low_pass = (self._precise_vectors @ coordinates.T).astype(np.float32)
        low_pass *= self.low_pass_scales[:, None]
        users, items = signal.tocoo().coords
        product, latest, earlier = _products[-1], None, None
        for k, (of_signal, of_low_pass) in reversed(list(enumerate(self.series.tolist()))):
            if latest is None:
                term = of_low_pass * low_pass
            else:
                term = product(self._to_items, product(self.normalised, latest))
                term *= -2
                term += latest
                if k:
                    term *= 2
                if earlier is not None:
                    term -= earlier
                if of_low_pass:
                    term += of_low_pass * low_pass
            term[items, users] += of_signal * signal.data
            earlier, latest = latest, term
        return term * self.scales[:, None]

    @cached_property
    def _to_items(self) -> csr_array:
        return self.normalised.T.tocsr()

    @cached_property
    def _precise_vectors(self) -> np.ndarray:
        return self.vectors.astype(float)


def _divided(rows: csr_array, scales: np.ndarray) -> csr_array:
    """Divide each column by its scale, or empty it if that is 0."""
    data = rows.data / np.where(scales > 0, scales, np.inf)[rows.indices]
    return csr_array((data, rows.indices, rows.indptr), shape=rows.shape)
