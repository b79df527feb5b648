"""A fixed number of neighbours for each entity, and the tree that they span below an item."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from trainables.encoders.base import joined
from trainables.encoders.knowledge.common.triples import Triples, generator, sample_lists
from trainables.needs import Needs, Sizes

_PAIRS_AT_ONCE, _MOST_ITEMS_AT_ONCE = 8192, 128


class Neighbourhood(nn.Module):
    """Each entity's sampled neighbours, and the relations that lead to them."""

    entities: Tensor
    relations: Tensor

    def __init__(self, triples: Triples, size: int) -> None:
        super().__init__()
        self.triples = triples.undirected().with_loops(triples.n_entities)
        for name in ("entities", "relations"):
            self.register_buffer(name, torch.empty(triples.n_entities, size, dtype=torch.int64))
        self.redraw()

    def redraw(self) -> None:
        """Sample every entity's neighbours anew."""
        chosen = sample_lists(self.triples.starts, self.entities.shape[1], generator())
        self.entities.copy_(torch.from_numpy(self.triples.tails[chosen]))
        self.relations.copy_(torch.from_numpy(self.triples.relations[chosen]))

    def tree(self, items: Tensor, hops: int) -> tuple[list[Tensor], list[Tensor]]:
        """Return the entities of levels 0..hops, and the relations that lead to levels 1..hops."""
        levels, relations = [items[:, None]], []
        for _ in range(hops):
            relations.append(self.relations[levels[-1]].flatten(1))
            levels.append(self.entities[levels[-1]].flatten(1))
        return levels, relations


def to_walk_trees(sizes: Sizes, neighbours: int, hops: int, width: int) -> Needs:
    """Return the cost of passing messages up an item's tree, for each pair that is scored."""
    values = neighbours**hops * width
    per_score = 3e-10 if hops == 1 else 5e-9  # one hop has a scorer that shares an item's work
    return Needs(
        memory=16 * sizes.entities * neighbours + 16 * _PAIRS_AT_ONCE * values,
        pair_seconds=5e-8 * values,
        scoring_seconds=per_score * values * sizes.users * sizes.items,
    )


def item_by_item(score: Callable[[Tensor], Tensor], users: Tensor, n_items: int) -> Tensor:
    """Return scores as (users, items), calling `score` for as few items as fit the cache."""
    size = min(_MOST_ITEMS_AT_ONCE, 1 + _PAIRS_AT_ONCE // len(users))
    chunks = torch.arange(n_items, device=users.device).split(size)
    return joined(map(score, chunks), n_items).T.contiguous()
