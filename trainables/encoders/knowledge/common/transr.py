"""TransR (Lin et al., 2015): in each relation's own space, head + relation should be the tail."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.encoders.knowledge.common.triples import per_relation, xavier


class TransR(nn.Module):
    """A vector and a projection matrix for each relation."""

    def __init__(self, n_relations: int, dim: int) -> None:
        super().__init__()
        self.relations, self.matrices = xavier(n_relations, dim), xavier(n_relations, dim, dim)

    def project(self, table: Tensor, triples: Tensor) -> Tensor:
        """Map the ids of (heads, relations, tails, ...) to their vectors, in the same order."""
        relations, entities = triples[1], torch.cat([triples[:1], triples[2:]])
        vectors = F.embedding(entities.flatten(), table)
        mapped = per_relation(vectors, self.matrices, relations.repeat(len(entities)))
        heads, *tails = mapped.chunk(len(entities))
        return torch.stack([heads, F.embedding(relations, self.relations), *tails])

    @staticmethod
    def ranking_loss(vectors: Tensor) -> Tensor:
        """Return the loss that asks a true tail to lie nearer than a false one."""
        true, false = (vectors[0] + vectors[1] - vectors[2:]).square().sum(2)
        return F.softplus(true - false).mean()
