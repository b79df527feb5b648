import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array

from trainables.portable.form import HistoryForm, Users

_USERS_AT_ONCE = 32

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
        signals = _divided(self.rows(users), self.scales)
        coordinates = _divided(signals, self.low_pass_scales) @ self._precise_vectors
        scores = (coordinates @ self._precise_vectors.T).astype(np.float32)
        scores *= self.low_pass_scales
        for first in range(0, len(users), _USERS_AT_ONCE):
            part = slice(first, first + _USERS_AT_ONCE)
            scores[part] = self._polynomials(signals[part].tocoo(), scores[part].T.copy()).T
        scores *= self.scales
        return scores

    def _polynomials(self, signals: coo_array, low_pass: np.ndarray) -> np.ndarray:
        """Return `f(P) signals' + g(P) low_pass`, a column for each user, by Clenshaw's method."""
        product, (users, items) = _products[-1], signals.coords
        last, before = np.zeros_like(low_pass), None
        for k, (of_signal, of_low_pass) in reversed(list(enumerate(self.series.tolist()))):
            term = last
            if k < len(self.series) - 1:
                term = product(self._to_items, product(self.normalised, last))
                term += last
                if k:
                    term *= 2
                if before is not None:
                    term -= before
                last, before = term, last
            if of_low_pass:
                term += of_low_pass * low_pass
            term[items, users] += of_signal * signals.data
        return last

    @cached_property
    def _to_items(self) -> csr_array:
        """-2 Rn', since the series are in `I - 2 Rn' Rn`."""
        return -2 * self.normalised.T.tocsr()

    @cached_property
    def _precise_vectors(self) -> np.ndarray:
        return self.vectors.astype(float)


def _divided(rows: csr_array, scales: np.ndarray) -> csr_array:
    """Divide each column by its scale, or empty it if that is 0."""
    data = rows.data / np.where(scales > 0, scales, np.inf)[rows.indices]
    return csr_array((data, rows.indices, rows.indptr), shape=rows.shape)
