"""PyTorch Geometric's, RecBole's and WarpRec's own models, in the loop that is kindest to them.

Batches are drawn beforehand, Adam is fused, and evaluation propagates once and ranks in blocks.
"""

from collections.abc import Callable, Iterator
from itertools import cycle
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from benchmarks.contender import BATCH, WIDTH, Actions, Task


def _matrix(task: Task) -> scipy.sparse.coo_matrix:
    ones = np.ones(task.train.shape[1], np.float32)
    return scipy.sparse.coo_matrix((ones, tuple(task.train)), (task.n_users, task.n_items))


def _batches(task: Task) -> Iterator[Tensor]:
    """Users, items and negatives."""
    pairs = torch.from_numpy(task.train)[:, torch.randint(task.train.shape[1], (64 * BATCH,))]
    rows = torch.cat([pairs, torch.randint(task.n_items, (1, pairs.shape[1]))])
    return cycle(rows.to(task.device).split(BATCH, dim=1))


def _actions(
    task: Task, model: nn.Module, loss: Callable[..., Tensor], vectors: Callable[[], Any]
) -> Actions:
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    batches, seen = _batches(task), _matrix(task).tocsr()

    def step() -> None:
        model.train()
        optimiser.zero_grad()
        loss(*next(batches)).backward()
        optimiser.step()

    @torch.no_grad()
    def evaluate() -> None:
        model.eval()
        users, items = vectors()
        for first in range(0, task.n_users, 128):
            scores = users[first : first + 128] @ items.T
            scores[tuple(map(torch.from_numpy, seen[first : first + 128].nonzero()))] = -torch.inf
            scores.topk(20).indices.cpu()

    return {"step": step, "evaluate": evaluate}


def pyg_lightgcn(task: Task) -> Actions:
    """Build PyTorch Geometric's LightGCN on a normalised CSR matrix, as its guide advises."""
    from torch_geometric.nn import LightGCN
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import to_torch_csr_tensor

    nodes = task.n_users + task.n_items
    edges = torch.from_numpy(task.train) + torch.tensor([[0], [task.n_users]])
    edges, weights = gcn_norm(
        torch.cat([edges, edges.flip(0)], 1), None, nodes, add_self_loops=False
    )
    graph = to_torch_csr_tensor(edges, weights, nodes).to(task.device)
    model = LightGCN(nodes, WIDTH, task.layers, normalize=False).to(task.device)

    def loss(users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        pairs = torch.stack([users.repeat(2), torch.cat([items, negatives]) + task.n_users])
        return model.recommendation_loss(*model(graph, pairs).chunk(2), node_id=pairs.unique())

    return _actions(
        task, model, loss, lambda: model.get_embedding(graph).split([task.n_users, task.n_items])
    )


def _recbole(task: Task, model_class: type, **settings: Any) -> Actions:
    """Its models read no more of their configuration and dataset than this."""
    fields = {"USER_ID_FIELD": "user", "ITEM_ID_FIELD": "item", "NEG_PREFIX": "neg_"}
    config = {**fields, "device": task.device, "embedding_size": WIDTH, "reg_weight": 1e-5}
    sizes = {"user": task.n_users, "item": task.n_items}
    dataset = SimpleNamespace(num=sizes.get, inter_matrix=lambda form: _matrix(task))
    model = model_class(config | settings, dataset).to(task.device)

    def loss(*ids: Tensor) -> Tensor:
        return model.calculate_loss(dict(zip(["user", "item", "neg_item"], ids, strict=True))).sum()

    return _actions(task, model, loss, model.forward)


def recbole_lightgcn(task: Task) -> Actions:
    """Build RecBole's LightGCN."""
    from recbole.model.general_recommender.lightgcn import LightGCN

    return _recbole(task, LightGCN, n_layers=task.layers, require_pow=True)


def recbole_ngcf(task: Task) -> Actions:
    """Build RecBole's NGCF."""
    from recbole.model.general_recommender.ngcf import NGCF

    widths = [WIDTH] * task.layers
    return _recbole(task, NGCF, hidden_size_list=widths, node_dropout=0.0, message_dropout=0.1)


def warprec_xsimgcl(task: Task) -> Actions:
    """Build WarpRec's XSimGCL alone. Its pipeline, which would start Ray, is never called."""
    from warprec.recommenders.collaborative_filtering_recommender.graph_based.xsimgcl import XSimGCL

    settings: dict[str, float] = {
        "embedding_size": WIDTH,
        "n_layers": task.layers,
        "batch_size": BATCH,
    }
    settings |= {"lambda_": 0.2, "eps": 0.2, "temperature": 0.15, "layer_cl": 1}
    settings |= {"reg_weight": 1e-4, "epochs": 1, "learning_rate": 1e-3}
    sizes = {"n_users": task.n_users, "n_items": task.n_items}
    interactions = SimpleNamespace(get_sparse=lambda: _matrix(task))
    model = XSimGCL(settings, sizes, interactions).to(task.device)
    return _actions(task, model, lambda *ids: model.training_step(ids, 0), lambda: model()[:2])
