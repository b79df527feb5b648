"""The self-supervised encoders and LightGCN++, against their equations in float64."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study.datasets import demo
from tests import equations
from tests.equations import relative_error
from tests.support import pairs_of
from tests.trainers import first_batch, ignore, trainer_of
from trainables.data import TrainingData
from trainables.encoders.collaborative.lightgcn_plus import LightGCNPlus
from trainables.encoders.self_supervised.egcf import EGCF
from trainables.encoders.self_supervised.sgl import SGL
from trainables.kernels.contrastive import info_nce
from trainables.kernels.noise import signed_noise
from trainables.kernels.partition import log_partition
from trainables.kernels.sampled_keys import sampled_cross_entropy
from trainables.method.registry import LOSSES

# User 3 and item 8 are isolated.
PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)
USERS = PAIRS.n_users
A = equations.adjacency(PAIRS)
SMALL = {"encoder.dim": 5, "encoder.init_std": 0.7, "train.l2": 0}
NAMES = ["SGL", "SimGCL", "XSimGCL", "NCL", "LightGCL", "LightGCN++", "EGCF"]


def normalised(adjacency):
    scales = adjacency.sum(1).clamp(min=1) ** -0.5
    return scales[:, None] * adjacency * scales


def layers_of(table, depth, matrix=None, noise=lambda layer: 0):
    layers, matrix = [table], normalised(A) if matrix is None else matrix
    for _ in range(depth):
        layers.append((layer := matrix @ layers[-1]) + noise(layer))
    return layers


def cosines(left, right):
    return F.normalize(left) @ F.normalize(right).T


def cross_entropy(logits, classes):
    return (logits.exp().sum(1).log() - logits[torch.arange(len(logits)), classes]).mean()


def nce(first, second, tau):
    return cross_entropy(cosines(first, second) / tau, torch.arange(len(first)))


def among_all(first, second, users, items, tau):
    """The users' term and the items'. `items` are nodes."""
    return (
        cross_entropy(cosines(first[users], second[:USERS]) / tau, users),
        cross_entropy(cosines(first[items], second[USERS:]) / tau, items - USERS),
    )


def check(name, settings, formula, device, epochs=1, item_l2=0):
    """`formula` gives the vectors in training, those in ranking, and the extra term."""
    trainer = trainer_of(name, "BPR", SMALL | settings, PAIRS, device)
    model, batch = trainer.model, first_batch(trainer)
    for _ in range(epochs):
        model.start_epoch()
    ours = trainer.learner.objective(batch)
    ours.backward()
    table = model.table.detach().cpu().double().requires_grad_()
    users, items, others = (
        batch.users.cpu(),
        batch.items.cpu() + USERS,
        batch.negatives.cpu() + USERS,
    )
    final, ranked, term = formula(model, table, users, items)
    exact = equations.bpr(final[users], final[items], final[others]) + term
    exact = exact + item_l2 / 2 * (table[items] ** 2 + table[others[:, 0]] ** 2).sum(1).mean()
    exact.backward()
    assert relative_error(ours, exact) < 1e-4
    assert relative_error(model.table.grad, table.grad) < 1e-4
    assert relative_error(torch.cat(model.eval().all_vectors()), ranked) < 1e-5


def test_sgl(device):
    def formula(model, table, users, items):
        views = []
        for graph in model.views:
            kept = torch.zeros_like(A)
            kept[tuple(graph.edges.cpu()[:, graph.weights.cpu() > 0])] = 1
            assert torch.equal(kept, kept.T) and kept.sum() == 2 * (len(PAIRS) - 4)
            views.append(sum(layers_of(table, 3, normalised(kept))) / 4)
        assert not torch.equal(*views)
        final = sum(layers_of(table, 3)) / 4
        return final, final, 0.1 * sum(among_all(*views, users, items, 0.2))

    check("SGL", {"encoder.dropout": 0.3}, formula, device)


@pytest.fixture
def directions(monkeypatch):
    """Gives each noisy layer one known direction, whatever the order of its rows."""
    drawn = []

    def noise(rows, length):
        drawn.append(F.normalize(torch.rand(1, rows.shape[1])))
        return length * rows.sign() * drawn[-1].to(rows)

    monkeypatch.setattr("trainables.encoders.self_supervised.simgcl.signed_noise", noise)
    return drawn


def noisy_layers(table, length, directions):
    return layers_of(table, 3, noise=lambda layer: length * layer.sign() * directions.pop(0))


def over_distinct(first, second, users, items, tau, run=99):
    return sum(
        nce(first[ids.unique()], second[ids.unique()], tau) * len(ids) / len(side)
        for side in (users, items)
        for ids in side.split(run)
    )


def test_simgcl(directions, device):
    def formula(model, table, users, items):
        final = sum(layers_of(table, 3)[1:]) / 3
        views = [sum(noisy_layers(table, 0.1, directions)[1:]) / 3 for _ in range(2)]
        return final, final, 0.5 * over_distinct(*views, users, items, 0.2)

    check("SimGCL", {}, formula, device)


@pytest.mark.parametrize(("layer", "run"), [(1, 2048), (2, 5)])
def test_xsimgcl(layer, run, directions, device):
    def formula(model, table, users, items):
        layers = noisy_layers(table, 0.2, directions)
        final = sum(layers[1:]) / 3
        term = over_distinct(final, layers[layer], users, items, 0.15, run)
        return final, sum(layers_of(table, 3)[1:]) / 3, 0.2 * term

    settings = {"encoder.contrast_layer": layer, "encoder.contrast_pairs": run}
    check("XSimGCL", settings, formula, device)


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [2, 3])
def test_ncl_before_and_after_its_warm_up(epochs, device):
    def formula(model, table, users, items):
        layers = layers_of(table, 3)
        of_users, of_items = among_all(layers[2], table, users, items, 0.05)
        term = 0.3 * (of_users + 1.5 * of_items)
        assert len(model.prototypes) == (2 if epochs == 3 else 0)
        sides = [(table[:USERS], users), (table[USERS:], items - USERS)]
        for (_, labels), (rows, ids) in zip(model.prototypes, sides, strict=False):
            labels = labels.cpu()
            means = torch.stack([rows[labels == each].mean(0) for each in range(3)]).detach()
            assert torch.equal(torch.cdist(rows, means).argmin(1), labels)
            term = term + 0.7 * cross_entropy(cosines(rows[ids], means) / 0.05, labels[ids])
        return sum(layers) / 4, sum(layers) / 4, term

    settings = {"weight": 0.3, "prototype_weight": 0.7, "clusters": 3, "warm_up": 2}
    check("NCL", {f"encoder.{k}": v for k, v in settings.items()}, formula, device, epochs)


def test_lightgcl(device):
    def formula(model, table, users, items):
        left, values, right = torch.linalg.svd(normalised(A)[:USERS, USERS:])
        low = torch.zeros_like(A)
        low[:USERS, USERS:] = left[:, :3] * values[:3] @ right[:3]
        layers = layers_of(table, 2)
        final, view = sum(layers), table + sum((low + low.T) @ layer for layer in layers[:2])
        term = 0
        for ids, kind in [(users, slice(USERS)), (items, slice(USERS, None))]:
            own = (view[ids] * final[ids]).sum(1) / 0.2
            assert own.min() < 5 < own.max()
            logits = view[ids] @ final[kind].T / 0.2
            term = term + (logits.exp().sum(1).log() - own.clamp(-5, 5)).mean()
        return final, final, 0.2 * term

    check("LightGCL", {"encoder.rank": 3, "encoder.init_std": 0.3}, formula, device)


def test_lightgcn_plus_plus(device):
    def formula(model, table, users, items):
        degrees, layers = A.sum(1).clamp(min=1), [table]
        for _ in range(2):
            layers.append(degrees[:, None] ** -0.6 * A * degrees**0.1 @ F.normalize(layers[-1]))
        final = 0.1 * table + 0.9 * sum(layers[1:]) / 2
        return final, final, 0

    check("LightGCN++", {}, formula, device)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_egcf_with_its_penalty_on_items_alone(depth, device):
    def formula(model, table, users, items):
        own = table[USERS:]
        layers = [torch.cat([(normalised(A)[:USERS, USERS:] @ own).tanh(), own])]
        for _ in range(depth):
            layers.append((normalised(A) @ layers[-1]).tanh())
        final = sum(layers[1:])
        u, i = final[users], final[items]
        return final, final, 0.1 * (nce(u, u, 0.1) + nce(i, i, 0.1) + nce(u, i, 0.1))

    settings = {"encoder.layers": depth, "train.penalty": "batch", "train.l2": 0.4}
    check("EGCF", settings, formula, device, item_l2=0.4)


def test_the_sampled_sum_over_nodes_is_an_unbiased_estimate_of_the_whole():
    whole, sampled = (
        trainer_of("SGL", "BPR", {"encoder.sampled_nodes": n, "encoder.tau": 0.4}, PAIRS).model
        for n in (0, 4)
    )
    keys, own = F.normalize(torch.randn(12, 5)), torch.tensor([7])
    estimates = torch.stack([sampled.contrast(keys[own], keys, own) for _ in range(400)]).exp()
    assert estimates.std() > 0
    exact = whole.contrast(keys[own], keys, own).exp()
    assert abs(estimates.mean() - exact) < 4 * estimates.std() / 20 < 0.1 * exact


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_run_of_queries_takes_the_next_sample_and_counts_its_own_key_once(dtype, monkeypatch):
    monkeypatch.setattr(torch, "randperm", lambda n, device: torch.arange(n))
    inputs = [torch.randn(rows, 4, dtype=dtype, requires_grad=True) for rows in (600, 9)]
    rows, own = torch.arange(600), torch.randint(9, (600,))
    ours = sampled_cross_entropy(*inputs, own, 4)
    is_drawn = (torch.arange(9) - 4 * (rows // 256)[:, None]) % 9 < 4
    weights = (is_drawn * 9 / 4).index_put((rows, own), torch.tensor(1.0))
    logits = inputs[0].double() @ inputs[1].double().T
    exact = ((weights * logits.exp()).sum(1).log() - logits[rows, own]).mean()
    assert relative_error(ours, exact) < 1e-6
    gradients = [torch.autograd.grad(loss, inputs) for loss in (ours, exact)]
    assert all(relative_error(*pair) < 1e-5 for pair in zip(*gradients, strict=True))


def test_the_partition_function_over_several_tiles(monkeypatch):
    monkeypatch.setattr("trainables.kernels.partition._SCORES_AT_ONCE", 1)
    inputs = [torch.randn(rows, 4, requires_grad=True) for rows in (300, 9)]
    ours, weights = log_partition(*inputs), torch.randn(300)
    exact = (inputs[0].double() @ inputs[1].double().T).exp().sum(1).log()
    assert relative_error(ours, exact) < 1e-6
    gradients = [torch.autograd.grad((logs * weights).sum(), inputs) for logs in (ours, exact)]
    assert all(relative_error(*pair) < 1e-5 for pair in zip(*gradients, strict=True))


def test_noise_has_the_rows_signs_its_length_and_independent_uniform_directions(device):
    torch.manual_seed(0)
    rows = torch.randn(4000, 24, device=device)
    noise, again = signed_noise(rows, 0.3), signed_noise(rows, 0.3)
    assert torch.equal(noise.sign(), rows.sign()) and not torch.equal(noise, again)
    assert torch.allclose(noise.norm(dim=1), torch.tensor(0.3))
    ours, plain = noise.abs().cpu(), 0.3 * F.normalize(torch.rand(4000, 24))
    levels = torch.linspace(0.05, 0.95, 10)
    assert torch.allclose(ours.quantile(levels), plain.quantile(levels), atol=1e-3)
    assert (ours.T.corrcoef() - torch.eye(24)).abs().max() < 0.11  # the fixed length gives -1/23


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_encoder_trains_with_every_loss(name):
    for loss in LOSSES:
        trainer = trainer_of(name, loss, {"encoder.dim": 4, "train.block_size": 4}, PAIRS)
        before = trainer.model.table.detach().clone()
        trainer.train(1, ignore)
        assert trainer.model.table.isfinite().all() and (trainer.model.table != before).any(), loss


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "loss"),
    [*zip(NAMES, ["BSL", "DirectAU", "CCL", "PSL", "SL@K", "SSM", "BPR"], strict=True)],
)
def test_a_step_never_waits_for_its_device(name, loss):
    """Meta tensors hold no numbers, so reading one back, or a shape that depends on one, raises."""
    settings = {"SGL": {"encoder.sampled_nodes": 4}, "LightGCN++": {"loss.batch_share": 0.5}}
    trainer = trainer_of(name, loss, settings.get(name, {}), PAIRS, torch.device("meta"))
    trainer.model.views = [trainer.model.graph] * 2  # SGL draws these between epochs
    trainer.learner.objective(first_batch(trainer)).backward()
    assert trainer.model.table.grad.shape == trainer.model.table.shape


def test_the_contrast_of_whole_users_and_all_items_is_a_mean_on_each_side():
    trainer = trainer_of("SimGCL", "WSE", SMALL | {"encoder.noise": 0}, PAIRS)
    final, batch = torch.cat(trainer.model.all_vectors()), first_batch(trainer)
    exact = sum(nce(side, side, 0.2) for side in (final[:USERS], final[USERS:]))
    assert relative_error(trainer.model(batch).terms["contrast"], 0.5 * exact) < 1e-5


@pytest.mark.parametrize(("name", "best"), [("EGCF", 25), ("SimGCL", 2)])
def test_stopping_waits_out_only_a_dip_that_the_model_declares(name, best, monkeypatch):
    curve = iter(np.interp(range(1, 99), [1, 2, 11, 20, 25, 40], [5, 6.3, 1.5, 6.2, 7.5, 7]))
    trainer = trainer_of(name, "BPR", {"train.patience_steps": 0, "encoder.dim": 2}, PAIRS)
    monkeypatch.setattr(trainer, "score", lambda *_: {"recall_at_20": next(curve)})
    found = trainer.train_until_best(demo.generate(20, 30).positives, ignore)
    assert (found.best_epoch, len(found.history)) == (best, best + 5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_weighted_negatives_count_that_often_in_the_denominator(dtype):
    inputs = [torch.randn(7, 4, dtype=dtype, requires_grad=True) for _ in range(2)]
    ours = info_nce(*inputs, 0.2, negative_weight=8)
    logits = cosines(*(each.double() for each in inputs)) / 0.2
    exact = (((8 - 7 * torch.eye(7)) * logits.exp()).sum(1).log() - logits.diagonal()).mean()
    assert relative_error(ours, exact) < 1e-5
    gradients = [torch.autograd.grad(loss, inputs) for loss in (ours, exact)]
    assert all(relative_error(*pair) < 1e-4 for pair in zip(*gradients, strict=True))


def test_every_graph_holds_the_pairs_weights():
    weights = np.linspace(0.01, 2, len(PAIRS), dtype=np.float32)
    pairs, weighted = replace(PAIRS, weights=weights), torch.zeros_like(A)
    weighted[PAIRS.users.tolist(), (PAIRS.items + USERS).tolist()] = torch.tensor(weights).double()
    weighted, data, eye = weighted + weighted.T, TrainingData(pairs), torch.eye(len(A))
    degrees = weighted.sum(1).where(weighted.sum(1) > 0, 1)
    sgl, egcf = SGL(SGL.Config(dropout=0), data), EGCF(EGCF.Config(), data)
    sgl.start_epoch()
    exact = weighted / (degrees[:, None] * degrees).sqrt()
    assert relative_error(sgl.views[0] @ eye, exact) < 1e-6
    assert relative_error(egcf.matrix.to_users(eye[USERS:, USERS:]), exact[:USERS, USERS:]) < 1e-6
    graph = LightGCNPlus(LightGCNPlus.Config(), data).graph
    assert relative_error(graph @ eye, degrees[:, None] ** -0.6 * weighted * degrees**0.1) < 1e-6
