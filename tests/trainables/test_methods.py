"""Every encoder x loss against its equations, through the trainer's own objective."""

import pytest
import torch

from tests import equations, trainers
from tests.equations import relative_error
from tests.support import PARTS, pairs_of
from trainables.errors import InputError
from trainables.method import Method

ENCODERS = {
    "MF": equations.mf,
    "NGCF": equations.ngcf,
    "LR-GCCF": equations.lrgccf,
    "LightGCN": equations.lightgcn,
    "pLightGCN": equations.lightgcn,
}
GAMMA_AND_LAMBDA = {"CL": (0, 0), "WCL": (3, 0), "PCL": (0, 0.2), "RCL": (3, 0.2)}
# User 3 and item 8 are isolated.
PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)


def trainer_of(encoder, loss, settings, device="cpu"):
    return trainers.trainer_of(encoder, loss, settings, PAIRS, torch.device(device))


def check_objective(encoder, loss, settings, device, **form):
    trainer = trainer_of(encoder, loss, {"encoder.dim": 5, "train.l2": 0.3} | settings, device)
    model = trainer.model.eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.3 * torch.randn_like(parameter)
    batch = trainers.first_batch(trainer)
    ours = trainer.learner.objective(batch)
    ours.backward()

    weights = {
        name: parameter.detach().cpu().double().requires_grad_()
        for name, parameter in model.named_parameters()
    }
    size = max(1, batch.negatives.shape[1])
    negatives = torch.stack([batch.negatives[b // size] for b in range(len(batch.users))]).cpu()
    nodes = batch.users.cpu(), batch.items.cpu() + PAIRS.n_users, negatives + PAIRS.n_users
    final = ENCODERS[encoder](equations.adjacency(PAIRS), weights, **form)
    users, items, others = (final[ids] for ids in nodes)
    if loss == "BPR":
        exact = equations.bpr(users, items, others)
    else:
        exact = equations.contrastive(users, items, 0.2, *GAMMA_AND_LAMBDA[loss], 2)
    if penalty := settings.get("train.penalty"):
        u, i, j = ({"batch": weights["table"], "output": final}[penalty][ids] for ids in nodes)
        exact = exact + 0.3 * ((u**2).sum() + (i**2).sum() + (j**2).sum() / size) / (2 * len(u))
    exact.backward()

    assert relative_error(ours, exact) < 1e-4
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            assert relative_error(parameter.grad, weights[name].grad) < 1e-4, name


@pytest.mark.parametrize("loss", ["BPR", *GAMMA_AND_LAMBDA])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_value_and_gradient_match_the_equations(encoder, loss, device):
    check_objective(encoder, loss, {}, device)


def test_ngcf_that_keeps_lengths_matches_its_equations(device):
    check_objective("NGCF", "RCL", {"encoder.keep_lengths": True}, device, keep_lengths=True)


@pytest.mark.parametrize("penalty", ["batch", "output"])
@pytest.mark.parametrize(
    ("loss", "settings"), [("RCL", {}), ("BPR", {}), ("BPR", {"loss.negatives": 4})]
)
@pytest.mark.parametrize("large_batch", [0, 16], ids=["gathered", "over the table"])
def test_penalties_and_shared_negatives_match_the_equations(
    penalty, loss, settings, large_batch, device, monkeypatch
):
    monkeypatch.setattr("trainables.training.step._LARGE_BATCH", large_batch)
    check_objective("LightGCN", loss, settings | {"train.penalty": penalty}, device)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_isolated_nodes_have_finite_vectors_and_gradients(encoder):
    model = trainer_of(encoder, "BPR", {}).model
    score = model.score_pairs(torch.tensor([3]), torch.tensor([8]))
    score.sum().backward()
    assert score.isfinite().all() and model.table.grad.isfinite().all()


def test_embedding_twice_before_one_backward_adds_the_gradients():
    model = trainer_of("pLightGCN", "BPR", {}).model
    first, second = torch.tensor([0]), torch.tensor([4])
    (model.score_pairs(first, first) + model.score_pairs(second, second)).sum().backward()
    both = torch.tensor([0, 4])
    (together,) = torch.autograd.grad(model.score_pairs(both, both).sum(), model.table)
    assert torch.allclose(model.table.grad, together, atol=1e-7)


@pytest.mark.parametrize(
    ("encoder", "settings", "weights"),
    [
        ("LightGCN", {}, [1 / 3] * 3),
        ("wLightGCN", {"encoder.layer_weights": "fixed", "encoder.alpha2": 2}, [0.25, 0.25, 0.5]),
    ],
)
def test_unlearned_layer_weights_stay_as_set(encoder, settings, weights):
    trainer = trainer_of(encoder, "RCL", settings)
    trainer.train(2, lambda history: None)
    assert trainer.model.describe()["layer_weights"] == pytest.approx(weights)


@pytest.mark.parametrize("normalised", [False, True])
def test_learned_layer_weights_move_and_may_be_normalised(normalised):
    settings = {"encoder.normalise_weights": normalised, "train.lr": 0.05}
    trainer = trainer_of("pLightGCN", "BPR", settings)
    trainer.train(5, lambda history: None)
    weights = trainer.model.describe()["layer_weights"]
    assert weights != pytest.approx([1 / 3] * 3, abs=1e-5)
    assert (sum(weights) == pytest.approx(1)) == normalised


def test_normalised_layer_weights_cannot_grow_by_taking_opposite_signs():
    model = trainer_of("pLightGCN", "BPR", {"encoder.normalise_weights": True}).model
    model.alpha.data = torch.tensor([2.0, 3.5, -4.5])
    assert model.describe()["layer_weights"] == pytest.approx([0.2, 0.35, 0.45])


@pytest.mark.parametrize("negatives", [1, 4])
def test_pair_scores_and_vector_scores_agree(negatives):
    from trainables.encoders import TrainableModel

    trainer = trainer_of("LightGCN", "BPR", {"loss.negatives": negatives})
    model, users = trainer.model, torch.arange(6)
    batch = trainers.first_batch(trainer)
    by_pairs, by_vectors = TrainableModel.forward(model, batch), model(batch)
    assert torch.allclose(by_pairs.positive_scores, by_vectors.positive_scores, atol=1e-7)
    assert torch.allclose(by_pairs.negative_scores, by_vectors.negative_scores, atol=1e-7)
    assert torch.allclose(TrainableModel.scorer(model)(users), model.scorer()(users), atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((f"{PARTS}:PairScorer", "RCL"), "needs vectors"),
        ((f"{PARTS}:PairScorer", "BPR", {"train.penalty": "batch"}), "is decay"),
        (("KGIC", "BPR", {"train.penalty": "batch"}), "train.penalty=decay or output"),
        (("Popularity", "BPR"), "no gradient steps"),
        (("MF",), "needs a loss"),
        (("MF", "CL", {"loss.gamma": 2}), "by definition"),
        (("MF", "RCL", {"loss.tau": float("nan")}), "loss.tau"),
        (("MF", f"{PARTS}:PairScorer"), "is no loss"),
        (("wLightGCN", "CL", {"encoder.layer_weights": "fixed", "encoder.layers": 5}), "at most 4"),
    ],
)
def test_a_method_that_cannot_work_is_refused_with_the_reason(arguments, reason):
    with pytest.raises(InputError, match=reason):
        Method(*arguments)


def test_dense_layers_can_have_a_learning_rate_of_their_own():
    trainer = trainer_of("NGCF", "CL", {"train.lr": 0.1, "train.layer_lr": 0.002})
    before = {name: value.clone() for name, value in trainer.model.state_dict().items()}
    trainer.train(1, trainers.ignore)
    for name, value in trainer.model.named_parameters():  # Adam's first step is its learning rate
        moved = float((value.detach() - before[name]).abs().max())
        assert moved == pytest.approx(0.1 if name == "table" else 0.002, rel=1e-3), name
