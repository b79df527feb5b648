"""Our methods, the plain baseline, and the floors: the bare products that a step needs."""

import io
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.contender import BATCH, WIDTH, Actions, Task
from benchmarks.plain import PlainRCL
from trainables.batch import Batch
from trainables.data import Interactions, TrainingData
from trainables.encoders import Graph
from trainables.kernels.contrastive import Terms
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer


def _pairs(task: Task, rows: np.ndarray) -> Interactions:
    return Interactions(rows[0].copy(), rows[1].copy(), task.n_users, task.n_items)


def _trainer(task: Task, encoder: str, loss: str, settings: dict[str, Any]) -> Trainer:
    method = Method(encoder, loss, settings | {"encoder.layers": task.layers})
    return Trainer(method, TrainingData(_pairs(task, task.train)), 0, Stage.FINAL, task.device)


def _epoch(trainer: Trainer) -> list[Batch]:
    return list(trainer.learner.sampler.epoch(np.random.default_rng(0), trainer.device))


def _whole_batches(trainer: Trainer) -> Iterator[Batch]:
    return cycle(_epoch(trainer)[: max(1, trainer.learner.sampler.steps - 1)])


def _ours(encoder: str, loss: str, settings: dict[str, Any], task: Task) -> Actions:
    trainer, test = _trainer(task, encoder, loss, settings), _pairs(task, task.test)
    batches = _whole_batches(trainer)
    trainer.score(test.where(test.users == test.users[0]))  # loads its compiled code

    def step() -> None:
        trainer.model.train()
        trainer.learner.step(next(batches))

    def save() -> None:
        torch.save(
            [trainer.modules.state_dict(), trainer.learner.optimiser.state_dict()], io.BytesIO()
        )

    return {
        "step": step,
        "evaluate": partial(trainer.score, test),
        "sample": partial(_epoch, trainer),
        "save": save,
    }


rcl = partial(_ours, "pLightGCN", "RCL", {"train.sampler": "per_user"})
lightgcn = partial(_ours, "LightGCN", "BPR", {"train.penalty": "batch"})
xsimgcl = partial(_ours, "XSimGCL", "BPR", {"train.penalty": "batch"})
ngcf = partial(_ours, "NGCF", "BPR", {"train.penalty": "output"})
lrgccf = partial(_ours, "LR-GCCF", "BPR", {"train.penalty": "output"})


def plain(task: Task) -> Actions:
    """Return the textbook implementation's step, after checking that its loss equals ours."""
    ours = _trainer(task, "pLightGCN", "RCL", {"train.sampler": "per_user"})
    loss, batches = ours.learner.loss.config, _whole_batches(ours)
    terms = Terms(loss.tau, loss.gamma, loss.lambda_, loss.positives)
    model = PlainRCL(ours.data.interactions, ours.model.table, task.layers, terms).to(task.device)
    optimiser = torch.optim.Adam(
        model.parameters(), ours.settings.lr, weight_decay=ours.settings.l2
    )
    first = next(batches)
    if not math.isclose(ours.learner.objective(first).item(), model(first).item(), rel_tol=1e-4):
        raise SystemExit("the two implementations disagree, so their times cannot be compared")

    def step() -> None:
        optimiser.zero_grad()
        model(next(batches)).backward()
        optimiser.step()

    return {"step": step}


def _product_with(
    matrix: scipy.sparse.csr_array, device: torch.device
) -> Callable[[Tensor], Tensor]:
    starts, columns, weights = (
        torch.tensor(a, device=device) for a in (matrix.indptr, matrix.indices, matrix.data)
    )
    return lambda table: F.embedding_bag(
        columns, table, starts[:-1], mode="sum", per_sample_weights=weights
    )


def _floor(task: Task, *, in_batch: bool = False, maps: int = 0, depths: int = 1) -> Actions:
    """Two whole sparse products for each layer but the last, which needs the batch's rows alone."""
    graph = Graph.of(_pairs(task, task.train)).matrix.to(task.device)
    random = partial(torch.randn, device=task.device)
    table, weight = random(task.n_users + task.n_items, WIDTH), random(WIDTH, WIDTH)
    users, items = random(task.n_users, depths * WIDTH), random(task.n_items, depths * WIDTH)
    batch, block, scores = random(BATCH, WIDTH), random(128, BATCH), random(256, task.n_items)

    pairs = task.train[:, np.random.default_rng(0).integers(task.train.shape[1], size=BATCH)]
    negatives = np.random.default_rng(1).integers(task.n_items, size=0 if in_batch else BATCH)
    nodes = np.unique(np.concatenate([pairs[0], pairs[1] + task.n_users, negatives + task.n_users]))
    starts, columns, weights = (array.cpu().numpy() for array in graph.rows.arrays(is_sorted=True))
    last = scipy.sparse.csr_array((weights, columns, starts))[graph.places.cpu().numpy()[nodes]]
    forward, backward = (_product_with(each.tocsr(), task.device) for each in (last, last.T))

    def step() -> None:
        backward(forward(table))
        for _ in range(2 * (task.layers - 1)):
            graph.rows.times(table, is_sorted=True)
        for _ in range(maps * (task.layers - 1)):
            _ = table @ weight, table @ weight.T, table.T @ table
        for rows in batch.split(128) if in_batch else ():
            _ = torch.mm(rows, batch.T, out=block) @ batch, rows.T @ block

    def evaluate() -> None:
        for rows in users.split(len(scores)):
            torch.mm(rows, items.T, out=scores[: len(rows)])

    return {"step": step, "evaluate": evaluate}


rcl_floor = partial(_floor, in_batch=True)
lightgcn_floor = _floor


def ngcf_floor(task: Task) -> Actions:
    """Return the bare products of NGCF, which has two dense maps in each layer."""
    return _floor(task, maps=2, depths=task.layers + 1)


def lrgccf_floor(task: Task) -> Actions:
    """Return the bare products of LR-GCCF, which ranks with all its layers side by side."""
    return _floor(task, depths=task.layers + 1)
