"""A fixed number of neighbours for each entity, and the tree that they span below an item."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from trainables.encoders.base import joined
from trainables.encoders.knowledge.common.triples import Triples, generator, sample_lists

_PAIRS_AT_ONCE, _MOST_ITEMS_AT_ONCE = 8192, 128


class Neighbourhood(nn.Module):
    entities: Tensor
    relations: Tensor

    def __init__(self, triples: Triples, size: int) -> None:
        super().__init__()
        self.triples = triples.undirected().with_loops(triples.n_entities)
        for name in ("entities", "relations"):
            self.register_buffer(name, torch.empty(triples.n_entities, size, dtype=torch.int64))
        self.redraw()

    def redraw(self) -> None:
        chosen = sample_lists(self.triples.starts, self.entities.shape[1], generator())
        self.entities.copy_(torch.from_numpy(self.triples.tails[chosen]))
        self.relations.copy_(torch.from_numpy(self.triples.relations[chosen]))

    def tree(self, items: Tensor, hops: int) -> tuple[list[Tensor], list[Tensor]]:
        """The entities of levels 0..hops, and the relations that lead to levels 1..hops."""
        levels, relations = [items[:, None]], []
        for _ in range(hops):
            relations.append(self.relations[levels[-1]].flatten(1))
            levels.append(self.entities[levels[-1]].flatten(1))
        return levels, relations


def item_by_item(score: Callable[[Tensor], Tensor], users: Tensor, n_items: int) -> Tensor:
    """(users, items), from a `score` that gives (a few items, users) and stays in the cache."""
    size = min(_MOST_ITEMS_AT_ONCE, 1 + _PAIRS_AT_ONCE // len(users))
    chunks = torch.arange(n_items, device=users.device).split(size)
    return joined(map(score, chunks), n_items).T.contiguous()
