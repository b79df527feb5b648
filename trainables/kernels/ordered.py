"""SciPy's product of a sparse matrix and a table, with the same rounding and wider instructions.

torch's is as fast, but it fuses each multiplication with its addition, and so rounds otherwise.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from scipy.sparse import csr_array

_WIDTH, _CACHE_LINE = 32, 64


def same_product(matrix: csr_array, table: np.ndarray) -> np.ndarray:
    """Return `matrix @ table` bit for bit. It is fastest for float32 and 32 columns."""
    suits = table.shape[1] == _WIDTH and matrix.dtype == table.dtype == np.float32
    return _compiled(matrix, table) if suits and _rounds_like_scipy() else matrix @ table


@functools.cache
def _rounds_like_scipy() -> bool:
    """Some builds of SciPy, as for ARM, fuse too."""
    table = np.random.default_rng(0).random((_WIDTH, _WIDTH), np.float32)
    return np.array_equal(_compiled(csr_array(table), table), csr_array(table) @ table)


def _compiled(matrix: csr_array, table: np.ndarray) -> np.ndarray:
    """The result starts on a cache line, so that the next product reads two lines a row."""
    size = matrix.shape[0] * _WIDTH
    room = np.empty(size + _CACHE_LINE, np.float32)
    sums = room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][:size].reshape(-1, _WIDTH)
    _multiply(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(table), sums)
    return sums


@intrinsic
def _sum_rows(_context: Any, table: Any, columns: Any, weights: Any, total: Any) -> Any:
    """Set `total` to the weighted sum of these rows. Numba's own loops would not use registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, columns, weights, total = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        row, index = ir.VectorType(ir.FloatType(), _WIDTH), ir.IntType(32)
        rows = builder.bitcast(table.data, row.as_pointer())
        running = cgutils.alloca_once_value(builder, row(None))
        with cgutils.for_range(builder, columns.nitems) as loop:
            column = builder.load(builder.gep(columns.data, [loop.index]))
            weight = builder.load(builder.gep(weights.data, [loop.index]))
            first = builder.insert_element(row(None), weight, index(0))
            repeated = builder.shuffle_vector(first, first, ir.VectorType(index, _WIDTH)(None))
            term = builder.fmul(repeated, builder.load(builder.gep(rows, [column]), align=4))
            builder.store(builder.fadd(builder.load(running), term), running)
        builder.store(builder.load(running), builder.bitcast(total.data, row.as_pointer()), align=4)

    return numba.void(table, columns, weights, total), generate


@numba.njit(cache=True, nogil=True)
def _multiply(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(sums)):
        start, end = starts[row], starts[row + 1]
        _sum_rows(table, columns[start:end], weights[start:end], sums[row])  # type: ignore[call-arg]
