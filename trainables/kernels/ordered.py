"""SciPy's product of a sparse matrix and a table, with the same rounding and wider instructions."""

import functools

import numba
import numpy as np
from scipy.sparse import csr_array


def same_product(matrix: csr_array, table: np.ndarray) -> np.ndarray:
    """Return `matrix @ table` bit for bit. Both are float32."""
    return _compiled(matrix, table) if _rounds_like_scipy() else matrix @ table


@functools.cache
def _rounds_like_scipy() -> bool:
    """Some builds of SciPy, as for ARM, fuse each multiplication with its addition."""
    table = np.random.default_rng(0).random((16, 16), np.float32)
    return np.array_equal(_compiled(csr_array(table), table), csr_array(table) @ table)


def _compiled(matrix: csr_array, table: np.ndarray) -> np.ndarray:
    sums = np.zeros((matrix.shape[0], table.shape[1]), np.float32)
    _add_rows(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(table), sums)
    return sums


@numba.njit(cache=True, nogil=True)
def _add_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add four entries in each pass over a row's sums, still one after the other."""
    for row in range(len(sums)):
        total, entry, end = sums[row], starts[row], starts[row + 1]
        while entry + 4 <= end:
            a, b = table[columns[entry]], table[columns[entry + 1]]
            c, d = table[columns[entry + 2]], table[columns[entry + 3]]
            wa, wb = weights[entry], weights[entry + 1]
            wc, wd = weights[entry + 2], weights[entry + 3]
            for k in range(len(total)):
                total[k] = total[k] + wa * a[k] + wb * b[k] + wc * c[k] + wd * d[k]
            entry += 4
        for rest in range(entry, end):
            a, wa = table[columns[rest]], weights[rest]
            for k in range(len(total)):
                total[k] += wa * a[k]
