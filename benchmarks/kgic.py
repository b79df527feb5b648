"""Graph models beside their direct versions, and a whole KGIC cell's peak memory."""

import math
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
import typer
from torch import Tensor

from benchmarks.timing import median_seconds
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import split_labelled
from trainables.batch import Batch
from trainables.cell import Cell, run_cell
from trainables.data import Interactions, KnowledgeGraph
from trainables.encoders import TrainableModel
from trainables.encoders.knowledge.common.triple_sets import TripleSets
from trainables.encoders.knowledge.kgic import KGIC
from trainables.host.device import CPU
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

_FEW_USERS, _MANY_USERS = 4, 512
app = typer.Typer(add_completion=False)


def direct_objective(model: KGIC, batch: Batch) -> Tensor:
    """Gathers every triple of every row, and runs the attention network on each."""
    config = model.config

    def layers(sets: TripleSets, nodes: Tensor, own: bool) -> Tensor:
        heads = F.embedding(sets.heads[nodes], model.entities)
        relations = F.embedding(model.keys.relations[sets.keys[nodes]], model.relations)
        z = ((torch.cat([heads, relations], 3) @ model.hidden.T).sigmoid() @ model.output).sigmoid()
        tails = (z.softmax(2)[..., None] * F.embedding(sets.tails[nodes], model.entities)).sum(2)
        start = model.entities[nodes - model.n_users] if own else heads[:, 0].mean(1)
        return torch.cat([start[:, None], tails], 1)

    vectors, contrast = [], torch.zeros(())
    sides = [batch.users, batch.items + model.n_users, batch.negatives[:, 0] + model.n_users]
    for side, nodes in enumerate(sides):
        graphs = [layers(cast(TripleSets, sets), nodes, own=side > 0) for sets in model.graphs]
        vectors.append(torch.cat([graph[:, :-1] for graph in graphs], 1).flatten(1))
        local, non_local = (F.normalize(graph, dim=2) for graph in graphs)
        for unit in (local, non_local):
            s = ((unit[:, :1] * unit[:, 1:]).sum(2) / config.tau).exp()
            contrast = contrast - config.alpha * (s[:, :-1].sum(1) / s.sum(1)).log().sum()
        s = (local[:, :-1] @ non_local[:, :-1].mT / config.tau).exp()
        contrast = contrast - (s.diagonal(dim1=1, dim2=2) / s.sum(2)).log().sum()
    user, positive, negative = vectors
    return F.softplus((user * (negative - positive)).sum(1)).mean() + config.lambda1 * contrast


@app.command()
def step(dataset: str = "lastfm", rounds: int = 3) -> None:
    """Both run with our allocator settings, on one thread. The direct one needs about 8 GB."""
    data = split_labelled(load_dataset(dataset), 0).selection.train
    ours = Trainer(Method("KGIC", "BPR"), data, 0, Stage.SELECT, CPU)
    epoch = ours.learner.sampler.epoch(np.random.default_rng(0), CPU)
    batches = cycle(list(epoch)[: max(1, ours.learner.sampler.steps - 1)])
    first = next(batches)
    with torch.no_grad():
        values = ours.learner.objective(first).item(), direct_objective(ours.model, first).item()
    if not math.isclose(*values, rel_tol=1e-4):
        raise SystemExit("the two implementations disagree, so their times cannot be compared")

    def direct_step() -> None:
        ours.learner.optimiser.zero_grad()
        direct_objective(ours.model, next(batches)).backward()
        ours.learner.optimiser.step()

    model = ours.model
    nodes = torch.cat(
        [first.users, torch.cat([first.items, first.negatives[:, 0]]) + model.n_users]
    ).unique()
    tails = [sets.tails[nodes].flatten(0, 1) for sets in model.graphs]

    @torch.no_grad()
    def floor() -> None:
        """The pooling and the attention's matrix product, once forward and twice backward."""
        for _ in range(3):
            _ = model.entities @ model.hidden[:, : model.config.dim]
            _ = [F.embedding_bag(rows, model.entities.detach(), mode="sum") for rows in tails]

    with tuned_for_training():
        contenders = {
            "direct": (direct_step, 1),
            "ours": (lambda: ours.learner.step(next(batches)), 12),
        }
        seconds = median_seconds(contenders | {"floor": (floor, 12)}, rounds)
    print(", ".join(f"{name} {value * 1000:.0f} ms" for name, value in seconds.items()))
    print(f"ours is {seconds['direct'] / seconds['ours']:.1f} times faster")


@app.command()
@torch.no_grad()
def ranking(dataset: str = "book-crossing", rounds: int = 3) -> None:
    """Every item's score for a block of users, against one forward pass a pair."""
    data = split_labelled(load_dataset(dataset), 0).selection.train
    for name in ("KGCN", "CG-KGR"):
        method = Method(name, "CE", {"encoder.dim": 64, "encoder.neighbours": 8})
        model = Trainer(method, data, 0, Stage.SELECT, CPU).model.eval()
        contenders = {
            "direct": (partial(TrainableModel.scorer(model), torch.arange(_FEW_USERS)), 1),
            "ours": (partial(model.scorer(), torch.arange(_MANY_USERS)), 1),
        }
        with tuned_for_training():
            seconds = median_seconds(contenders, rounds)
        direct, ours = seconds["direct"] / _FEW_USERS, seconds["ours"] / _MANY_USERS
        print(f"{name}: {ours * 1000:.1f} ms a user, {direct / ours:.1f} times faster")


def ml_1m_sized() -> Dataset:
    """Random rows and triples, as many as MovieLens-1M has with the KGIC paper's graph."""
    rng, (users, items, entities, relations) = np.random.default_rng(0), (6036, 2445, 182_011, 12)

    def rows(count: int) -> Interactions:
        drawn = (rng.random(count) ** 2 * items).astype(int)
        return Interactions.from_pairs(rng.integers(users, size=count), drawn, users, items)

    positives, negatives, count = rows(390_000), rows(420_000), 1_242_000
    negatives = negatives.where(~positives.contains(negatives.users, negatives.items))
    heads = rng.integers(np.where(rng.random(count) < 0.1, items, entities))
    columns = [heads, rng.integers(relations, size=count), rng.integers(entities, size=count)]
    graph = KnowledgeGraph(np.column_stack(columns), entities, relations)
    return Dataset("generated", positives, [], [], None, negatives, graph, synthetic=True)


@app.command()
def memory(dataset: str = "lastfm", batch_size: int = 2048) -> None:
    """One epoch and the test, in this process. `--dataset generated` has ml-1m's size."""
    split = split_labelled(ml_1m_sized() if dataset == "generated" else load_dataset(dataset), 0)
    method = Method("KGIC", "BPR", {"train.epochs": 1, "train.batch_size": batch_size})
    with tempfile.TemporaryDirectory() as results:
        result = run_cell(Cell.of(method, split), split, Path(results))
    print(
        f"{result['peak_memory_mb']} MB at most; an epoch took {result['history'][0]['seconds']} s"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
