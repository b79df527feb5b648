"""The user-item graph, in the normalisations that the encoders use."""

import numpy as np
import scipy.sparse

from trainables.data import Interactions
from trainables.kernels.sparse import SparseMatrix


def _adjacency(pairs: Interactions, self_loops: bool) -> scipy.sparse.csr_array:
    size = pairs.n_users + pairs.n_items
    edges = (pairs.users, pairs.items + pairs.n_users)
    upper = scipy.sparse.csr_array((np.ones(len(pairs)), edges), shape=(size, size))
    return upper + upper.T + scipy.sparse.eye_array(size) if self_loops else upper + upper.T


def symmetric_graph(pairs: Interactions, *, self_loops: bool = False) -> SparseMatrix:
    """D^-1/2 A D^-1/2"""
    adjacency = _adjacency(pairs, self_loops)
    scale = scipy.sparse.diags_array(adjacency.sum(1).clip(min=1) ** -0.5)
    return SparseMatrix(scale @ adjacency @ scale, symmetric=True)


def mean_graph(pairs: Interactions) -> SparseMatrix:
    """(D + I)^-1 (A + I)"""
    adjacency = _adjacency(pairs, self_loops=True)
    return SparseMatrix(scipy.sparse.diags_array(1 / adjacency.sum(1)) @ adjacency)
