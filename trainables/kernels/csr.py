"""A sparse matrix in compressed rows (CSR): its product with a table, and some of its rows."""

import warnings

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels

_Csr = tuple[np.ndarray, np.ndarray, np.ndarray]
_WITH_CSR_PRODUCT = ("cuda", "cpu")


def product(starts: Tensor, columns: Tensor, weights: Tensor, table: Tensor) -> Tensor:
    """Return the CSR matrix times `table`, with no gradient."""
    table = table.detach().contiguous()
    if kernels.compiled(table) or table.device.type not in _WITH_CSR_PRODUCT:
        return F.embedding_bag(
            columns, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )
    # On CUDA, embedding_bag walks each row in one thread, so it would wait for the longest row.
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors a beta feature
        shape = len(starts) - 1, len(table)
        matrix = torch.sparse_csr_tensor(starts, columns, weights, shape, check_invariants=False)
    return matrix @ table


@numba.njit(cache=True)
def some_rows(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> _Csr:
    """Return the CSR arrays of just these rows."""
    new_starts = np.zeros(len(rows) + 1, np.int32)
    for n, row in enumerate(rows):
        new_starts[n + 1] = new_starts[n] + starts[row + 1] - starts[row]
    new_columns = np.empty(new_starts[-1], np.int32)
    new_weights = np.empty(new_starts[-1], np.float32)
    place = np.uint32(0)
    for row in rows:
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            new_columns[place], new_weights[place] = columns[entry], weights[entry]
            place += np.uint32(1)
    return new_starts, new_columns, new_weights


@numba.njit(cache=True)
def some_rows_transposed(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> _Csr:
    """Return the CSR arrays of the transpose of just these rows, by a counting sort.

    Filling each new row moves its start to that of the next, so the starts are kept one ahead.
    """
    ends = np.zeros(len(starts) + 1, np.int32)
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            ends[np.uint32(column + 2)] += 1
    for column in range(2, len(ends)):
        ends[column] += ends[column - 1]
    new_columns, new_weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for n, row in enumerate(rows):
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            place = np.uint32(ends[np.uint32(columns[entry] + 1)])
            new_columns[place], new_weights[place] = n, weights[entry]
            ends[np.uint32(columns[entry] + 1)] += 1
    return ends[:-1], new_columns, new_weights
