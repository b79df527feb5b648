"""A fixed number of neighbours for each entity, and the tree that they span below an item."""

import torch
from torch import Tensor, nn

from trainables.encoders.knowledge.graph import Triples, generator, sample_lists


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
