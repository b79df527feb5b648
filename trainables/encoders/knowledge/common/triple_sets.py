"""Layers of triples, grown once from seed items. Seeds come from training positives only."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from trainables.data import Ids, Interactions
from trainables.encoders.knowledge.common.triples import Triples, generator
from trainables.kernels.pooling import weighted_means

_ROWS_AT_ONCE = 256


class Seeds:
    """Each method yields one array of items a user, or an item."""

    def __init__(self, pairs: Interactions) -> None:
        self._by_user = pairs.matrix().astype(bool)
        self._by_item = self._by_user.T.tocsr()
        self._items = scipy.sparse.eye_array(pairs.n_items, dtype=bool, format="csr")

    def own_items(self) -> Iterator[Ids]:
        return _rows(self._by_user)

    def item_itself(self) -> Iterator[Ids]:
        return _rows(self._items)

    def items_of_similar_users(self) -> Iterator[Ids]:
        # These sets can be nearly all items, so only a block of them exists at a time.
        for block in _blocks(self._by_user):
            yield from _rows(self._by_user[block] @ self._by_item @ self._by_user)

    def items_of_its_users(self) -> Iterator[Ids]:
        for block in _blocks(self._by_item):
            yield from _rows(self._by_item[block] @ self._by_user + self._items[block])


def _blocks(matrix: scipy.sparse.csr_array) -> Iterator[slice]:
    return (slice(row, row + _ROWS_AT_ONCE) for row in range(0, matrix.shape[0], _ROWS_AT_ONCE))


def _rows(matrix: scipy.sparse.csr_array) -> Iterator[Ids]:
    matrix.sort_indices()
    return iter(np.split(matrix.indices, matrix.indptr[1:-1]))


def grow(triples: Triples, seeds: Iterable[Ids], layers: int, size: int) -> Ids:
    """Numbers of triples, as (rows, layers, size), with replacement only when there are too few.

    A layer with none to draw from repeats the one before. With no seeds, the first is drawn from
    the whole graph.
    """
    rng, grown = generator(), []
    for heads in seeds:
        for layer in range(layers):
            degrees = triples.degrees[heads]
            ends, total = degrees.cumsum(), degrees.sum()
            if total:
                drawn = rng.choice(total, size, replace=total < size, shuffle=False)
                owners = ends.searchsorted(drawn, "right")
                chosen = triples.starts[heads[owners] + 1] - (ends[owners] - drawn)
            elif layer == 0:
                chosen = rng.integers(len(triples), size=size)
            chosen = chosen[triples.tails[chosen].argsort(kind="stable")]  # equal tails pool once
            grown.append(chosen)
            heads = np.unique(triples.tails[chosen])
    return np.array(grown).reshape(-1, layers, size)


class Keys(nn.Module):
    """The distinct (head, relation) pairs of some triples: all that attention depends on."""

    heads: Tensor
    relations: Tensor

    def __init__(self, triples: Triples, *chosen: Ids) -> None:
        super().__init__()
        self.triples = triples
        used = np.zeros(len(triples), bool)
        for numbers in chosen:
            used[numbers] = True
        codes = triples.heads * triples.n_relations + triples.relations
        distinct = np.unique(codes[used])
        self.of_triple = distinct.searchsorted(codes)
        heads, relations = np.divmod(distinct, triples.n_relations)
        self.register_buffer("heads", torch.from_numpy(heads), persistent=False)
        self.register_buffer("relations", torch.from_numpy(relations), persistent=False)

    def first_layer(self, weight: Tensor, entities: Tensor, relations: Tensor) -> Tensor:
        """`[e_head || r] @ weight.T` for each key, mapping each entity and relation only once."""
        for_heads, for_relations = weight.chunk(2, dim=1)
        by_head = (entities @ for_heads.T).index_select(0, self.heads)
        return by_head.add_((relations @ for_relations.T).index_select(0, self.relations))


class TripleSets(nn.Module):
    """The output of `grow`, as the pooling kernel reads it."""

    heads: Tensor
    keys: Tensor
    tails: Tensor

    def __init__(self, chosen: Ids, keys: Keys) -> None:
        super().__init__()
        triples = keys.triples
        for name, column in [
            ("heads", triples.heads),
            ("keys", keys.of_triple),
            ("tails", triples.tails),
        ]:
            self.register_buffer(name, torch.from_numpy(column[chosen]).int(), persistent=False)

    def attend(self, rows: Tensor, entities: Tensor, logits: Tensor) -> Tensor:
        """Each layer's tails, weighted by the softmax of their keys' logits: (rows, layers, d).

        The logits are sigmoids, so their exponentials cannot overflow.
        """
        return weighted_means(entities, self.tails[rows], logits.exp(), self.keys[rows])

    def mean_head(self, rows: Tensor, entities: Tensor) -> Tensor:
        """Of the first layer: (rows, 1, d)."""
        heads = self.heads[rows, :1]
        return weighted_means(entities, heads, entities.new_ones(1), torch.zeros_like(heads))
