"""Layers of triples, grown once from seed items. Seeds come from training positives only."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from trainables.data import Ids, Interactions, TrainingData
from trainables.encoders import FittedModel
from trainables.encoders.knowledge.common.triples import Triples, generator
from trainables.kernels.pooling import weighted_means
from trainables.kernels.sparse import keep_arrays
from trainables.needs import Needs, Sizes

_ROWS_AT_ONCE = 256


class Seeds:
    """The items that triples grow from. Each method yields one array a user, or one an item."""

    def __init__(self, pairs: Interactions) -> None:
        self._by_user = pairs.matrix().astype(bool)
        self._by_item = self._by_user.T.tocsr()
        self._items = scipy.sparse.eye_array(pairs.n_items, dtype=bool, format="csr")

    def own_items(self) -> Iterator[Ids]:
        """Yield each user's items."""
        return _rows(self._by_user)

    def item_itself(self) -> Iterator[Ids]:
        """Yield each item alone."""
        return _rows(self._items)

    def items_of_similar_users(self) -> Iterator[Ids]:
        """Yield, for each user, the items of all users who share an item with them."""
        # These sets can be nearly all items, so only a block of them exists at a time.
        for block in _blocks(self._by_user):
            yield from _rows(self._by_user[block] @ self._by_item @ self._by_user)

    def items_of_its_users(self) -> Iterator[Ids]:
        """Yield each item together with the other items of its users."""
        for block in _blocks(self._by_item):
            yield from _rows(self._by_item[block] @ self._by_user + self._items[block])


def _blocks(matrix: scipy.sparse.csr_array) -> Iterator[slice]:
    return (slice(row, row + _ROWS_AT_ONCE) for row in range(0, matrix.shape[0], _ROWS_AT_ONCE))


def _rows(matrix: scipy.sparse.csr_array) -> Iterator[Ids]:
    matrix.sort_indices()
    return iter(np.split(matrix.indices, matrix.indptr[1:-1]))


def grow(
    triples: Triples, seeds: Iterable[Ids], layers: int, size: int, rng: np.random.Generator
) -> Ids:
    """Draw triples' numbers as (rows, layers, size), with replacement only when there are too few.

    A layer with none to draw from repeats the one before. With no seeds, the first is drawn from
    the whole graph.
    """
    grown = []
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

    def index(self, triples: Triples, drawn: Iterable[Ids]) -> Ids:
        """Find the keys of the drawn triples, and return each triple's key."""
        used = np.zeros(len(triples), bool)
        for numbers in drawn:
            used[numbers] = True
        codes = triples.heads * triples.n_relations + triples.relations
        distinct = np.unique(codes[used])
        heads, relations = np.divmod(distinct, triples.n_relations)
        self.register_buffer("heads", torch.from_numpy(heads), persistent=False)
        self.register_buffer("relations", torch.from_numpy(relations), persistent=False)
        return distinct.searchsorted(codes)

    def first_layer(self, weight: Tensor, entities: Tensor, relations: Tensor) -> Tensor:
        """Return `[e_head || r] @ weight.T` for each key, mapping each entity only once."""
        for_heads, for_relations = weight.chunk(2, dim=1)
        by_head = (entities @ for_heads.T).index_select(0, self.heads)
        return by_head.add_((relations @ for_relations.T).index_select(0, self.relations))


class TripleSets(nn.Module):
    """Some layers of triples for each row. `drawn` is saved, and the rest is looked up from it."""

    drawn: Tensor
    heads: Tensor
    keys: Tensor
    tails: Tensor

    def __init__(self, layers: int, size: int) -> None:
        super().__init__()
        self.layers, self.size, self.rng = layers, size, generator()

    def draw(self, triples: Triples, seeds: Iterable[Ids]) -> None:
        """Grow one row from each array of seeds."""
        drawn = grow(triples, seeds, self.layers, self.size, self.rng)
        self.register_buffer("drawn", torch.from_numpy(drawn).int())

    def attend(self, rows: Tensor, entities: Tensor, logits: Tensor) -> Tensor:
        """Return each layer's mean tail under the softmax of its keys' logits: (rows, layers, d).

        The logits are sigmoids, so their exponentials cannot overflow.
        """
        return weighted_means(entities, self.tails[rows], logits.exp(), self.keys[rows])

    def mean_head(self, rows: Tensor, entities: Tensor) -> Tensor:
        """Return the mean head of the first layer: (rows, 1, d)."""
        heads = self.heads[rows, :1]
        return weighted_means(entities, heads, entities.new_ones(1), torch.zeros_like(heads))


class TripleSetModel(FittedModel):
    """A model whose `fit` draws the `TripleSets` that its constructor made."""

    needs_graph = True
    drawn_from: Tensor

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        self.triples = self.prepare_triples(Triples.of(data, config))
        self.keys = Keys()
        self.register_load_state_dict_post_hook(lambda model, keys: model._look_up_drawn())

    def prepare_triples(self, triples: Triples) -> Triples:
        """Return the triples to draw from, in which every item heads at least one."""
        return triples.with_loops(self.n_items)

    @abstractmethod
    def seeds_of_sets(self, seeds: Seeds) -> list[tuple[TripleSets, Iterable[Ids]]]:
        """Return each of the model's sets, with the seeds that its rows grow from."""

    def fit(self, data: TrainingData, device: torch.device) -> None:
        for sets, seeds in self.seeds_of_sets(Seeds(data.interactions)):
            sets.draw(self.triples, seeds)
        self.register_buffer("drawn_from", self.triples.as_tensor())
        self._look_up_drawn()

    def _look_up_drawn(self) -> None:
        triples, device = self.triples.with_tensor(self.drawn_from), self.fitted.device
        drawn = {s: s.drawn.cpu().numpy() for s in self.modules() if isinstance(s, TripleSets)}
        keys = self.keys.index(triples, drawn.values())
        for sets, numbers in drawn.items():
            keep_arrays(sets, heads=triples.heads[numbers], tails=triples.tails[numbers])
            keep_arrays(sets, keys=keys[numbers])
        self.to(device)


def to_attend(sizes: Sizes, triples_a_node: int, width: int) -> Needs:
    """Return the cost of drawing this many triples for each node, and of attending over them."""
    return Needs(
        seconds=3e-4 * sizes.nodes,
        memory=40 * sizes.nodes * triples_a_node + 16 * sizes.triples * width,
        step_seconds=3e-8 * sizes.triples * width,
        pair_seconds=3e-9 * triples_a_node * width,
    )
