"""The public `Graph` against dense products, and the encoders that the docs print."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks.own_encoder import printed_encoders
from tests.equations import adjacency, relative_error
from tests.support import pairs_of
from tests.trainers import first_batch, ignore, trainer_of
from trainables.contract import check
from trainables.encoders import Graph

PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)
NODES = 15


def dense(normalise="symmetric", self_loops=False):
    a = adjacency(PAIRS) + self_loops * torch.eye(NODES)
    degrees = a.sum(1, keepdim=True).clamp(min=1)
    return a / degrees if normalise == "mean" else a / (degrees * degrees.T).sqrt()


def check_function(ours, exact, device):
    """Compare two functions of a table, in value and gradient."""
    torch.manual_seed(0)
    table = torch.randn(NODES, 5, dtype=torch.float64, requires_grad=True)
    our_table = table.detach().float().to(device).requires_grad_()
    found, wanted = ours(our_table), exact(table)
    upstream = torch.randn_like(wanted)
    found.backward(upstream.float().to(device))
    wanted.backward(upstream)
    assert relative_error(found, wanted) < 1e-5
    assert relative_error(our_table.grad, table.grad) < 1e-5


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("normalise", ["symmetric", "mean"])
def test_a_product_takes_and_gives_the_usual_order_of_nodes(normalise, self_loops, device):
    graph, a = Graph.of(PAIRS, normalise, self_loops=self_loops), dense(normalise, self_loops)
    assert graph.matrix.order.tolist() != list(range(NODES))
    graph.to(device)
    check_function(lambda table: graph @ table, lambda table: a @ table, device)
    check_function(lambda table: graph.propagate(table, 2)[2], lambda t: a @ a @ t, device)


@pytest.mark.parametrize("nodes", [[7, 2], range(NODES)])
def test_noise_on_a_layer_feeds_the_next_and_carries_no_gradient(nodes, device):
    graph, nodes = Graph.of(PAIRS).to(device), torch.tensor(nodes)

    def exact(table):
        layers = [table]
        for _ in range(3):
            clean = dense() @ layers[-1]
            layers.append(clean + clean.detach().cos())
        return torch.stack(layers)[:, nodes]

    check_function(lambda t: graph.propagate(t, 3, nodes.to(device), torch.cos), exact, device)


@pytest.mark.parametrize("kind", ["symmetric", "repeated edges"])
def test_new_weights_need_not_be_symmetric_and_leave_the_first_graph_alone(kind, device):
    rng = np.random.default_rng(0)
    edges = rng.integers(NODES, size=(2, 150))
    first = Graph.of(PAIRS) if kind == "symmetric" else Graph(edges, rng.random(150), NODES)
    first.to(device)
    weights = torch.tensor(rng.integers(3, size=len(first.weights)))
    before = first.weights.cpu().clone()
    second = first.with_weights(weights)
    for graph, values in [(second, weights), (first, before)]:
        a = torch.sparse_coo_tensor(first.edges.cpu(), values.double(), check_invariants=False)
        a = F.pad(a.to_dense(), (0, NODES - a.shape[1], 0, NODES - a.shape[0]))
        check_function(lambda t, g=graph: g.propagate(t, 2)[2], lambda t, a=a: a @ a @ t, device)
    assert second.matrix.rows.columns is first.matrix.rows.columns


def test_the_edges_follow_the_pairs():
    users, items = PAIRS.users.tolist(), (PAIRS.items + PAIRS.n_users).tolist()
    assert Graph.of(PAIRS).edges.tolist() == [users + items, items + users]


def test_a_table_of_the_wrong_size_and_learned_weights_are_refused():
    graph = Graph.of(PAIRS)
    with pytest.raises(ValueError, match=r"15 nodes cannot multiply a \(16, 4\) table"):
        graph @ torch.ones(16, 4)
    with pytest.raises(ValueError, match="no gradient flows"):
        graph.with_weights(graph.weights.clone().requires_grad_())


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    return printed_encoders(tmp_path_factory.mktemp("printed"))


@pytest.mark.slow
def test_every_printed_encoder_keeps_the_contract(printed):
    assert len(printed) == 5
    for name in printed.values():
        check(name)


def test_the_printed_lightgcn_trains_like_the_built_in_one(printed):
    def losses(encoder):
        trainer = trainer_of(encoder, "BPR", {"encoder.layers": 3, "train.lr": 0.05}, PAIRS)
        trainer.train(3, ignore)
        return [epoch.loss for epoch in trainer.history]

    assert losses(printed["MyLightGCN"]) == pytest.approx(losses("LightGCN"), rel=1e-5)


def test_the_printed_contrastive_term_matches_its_formula_and_has_a_curve(printed, device):
    settings = {"encoder.dim": 5, "encoder.noise": 0, "train.batch_size": 10}
    trainer = trainer_of(printed["NoisyGCN"], "BPR", settings, PAIRS, device)
    batch = first_batch(trainer)
    ours = trainer.learner.terms(batch)
    ours["loss"].backward()

    table = trainer.model.table.detach().cpu().double().requires_grad_()
    layers = torch.stack([dense().matrix_power(k) @ table for k in (1, 2, 3)])
    final, contrast = layers.mean(0), 0
    users, items, negatives = batch.users.cpu(), batch.items.cpu() + 6, batch.negatives.cpu() + 6
    for distinct in (users.unique(), items.unique()):
        assert len(distinct) < len(users)
        cosines = F.normalize(final[distinct]) @ F.normalize(layers[0, distinct]).T
        contrast = contrast + 0.2 * F.cross_entropy(cosines / 0.15, torch.arange(len(distinct)))
    bpr = F.softplus((final[users] * (final[negatives[:, 0]] - final[items])).sum(1)).mean()
    (bpr + contrast).backward()
    assert relative_error(ours["contrast"], contrast) < 1e-4
    assert relative_error(ours["loss"], bpr + contrast) < 1e-4
    assert relative_error(trainer.model.table.grad, table.grad) < 1e-4

    trainer.train(1, ignore)
    assert 0 < trainer.history[0].terms["contrast"] < trainer.history[0].loss
