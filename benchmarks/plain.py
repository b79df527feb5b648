"""pLightGCN-RCL as a textbook would write it: a COO matrix, autograd and a full sort."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.batch import Batch
from trainables.data import Interactions
from trainables.kernels.contrastive import Terms


class PlainRCL(nn.Module):
    """The model and its loss in one module. Calling it on a batch returns the loss."""

    graph: Tensor

    def __init__(self, pairs: Interactions, table: Tensor, layers: int, terms: Terms) -> None:
        super().__init__()
        self.n_users, self.layers, self.terms = pairs.n_users, layers, terms
        self.table = nn.Parameter(table.detach().clone())
        self.alpha = nn.Parameter(torch.full((layers + 1,), 1 / (layers + 1)))
        edges = torch.stack([torch.tensor(pairs.users), torch.tensor(pairs.items) + pairs.n_users])
        edges = torch.cat([edges, edges.flip(0)], dim=1)
        weights = edges[0].bincount()[edges].prod(0) ** -0.5
        size = (len(table), len(table))
        graph = torch.sparse_coo_tensor(edges, weights, size, check_invariants=True)
        self.register_buffer("graph", graph.coalesce())

    def forward(self, batch: Batch) -> Tensor:
        layer: Tensor = self.table
        final = self.alpha[0] * layer
        for k in range(1, self.layers + 1):
            layer = torch.sparse.mm(self.graph, layer)
            final = final + self.alpha[k] * layer
        c = F.normalize(final[batch.users]) @ F.normalize(final[batch.items + self.n_users]).T
        f = F.softplus(c) ** self.terms.gamma * torch.exp(c / self.terms.tau)
        negatives = f.sum(1) - f.diagonal()
        top = f.sort(descending=True).values[:, : self.terms.positives].sum(1)
        loss = -(f.diagonal() / negatives).log() - self.terms.lambda_ * (top / negatives).log()
        return loss.mean()
