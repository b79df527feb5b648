"""The models without a graph network, against dense transcriptions of their formulas in float64."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from study.datasets import demo
from tests.equations import relative_error
from tests.trainers import ignore, trainer_of
from trainables.data import Interactions
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.kernels.spectrum import NormalisedMatrix

DRAWN = demo.generate(70, 50).positives
PAIRS = DRAWN.resized(DRAWN.n_users + 1, DRAWN.n_items + 1)  # with an isolated user and item
R = PAIRS.matrix().toarray().astype(float)
EYE = np.eye(PAIRS.n_items)


def power(degrees, exponent):
    return np.diag([degree**exponent if degree else 0 for degree in degrees])


def du(exponent):
    return power(R.sum(1), exponent)


def di(exponent):
    return power(R.sum(0), exponent)


RN = du(-0.5) @ R @ di(-0.5)
P = RN.T @ RN
V = np.linalg.svd(RN)[2][:6].T
IDEAL = di(-0.5) @ V @ V.T @ di(0.5)


def check(name, settings, exact, device="cpu", pairs=PAIRS):
    settings = {f"encoder.{key}": value for key, value in settings.items()}
    trainer = trainer_of(name, None, settings, pairs, torch.device(device))
    scores = trainer.model.scorer()(torch.arange(PAIRS.n_users, device=trainer.device))
    assert relative_error(scores, torch.tensor(exact)) < 5e-4


def test_gfcf(device):
    check("GF-CF", {"rank": 6}, R @ (P + 0.3 * IDEAL), device)
    check("GF-CF", {"ideal_weight": 0}, R @ P, device)


def test_bspm_in_its_three_released_forms():
    def q(h):
        return sum(np.linalg.matrix_power(-h * P, n) / math.factorial(n) for n in range(5))

    b, rk4 = R @ P, {"solver": "rk4", "averaged": False}
    x = b + 0.3 * R @ IDEAL
    check("BSPM", {"rank": 6}, (b + x - 1.2 * x @ P) / 2)
    check("BSPM", rk4 | {"rank": 6, "time": 2.5}, x @ q(2.5))
    check("BSPM", rk4 | {"ideal_weight": 0, "time": 2.2, "steps": 2}, b @ q(1.1) @ q(1.1))


@pytest.mark.parametrize(("order", "phi", "beta"), [(8, 1.5, 0.4), (5, 10, 0), (1, 2, 0.1)])
def test_chebycf(order, phi, beta):
    m = np.arange(order + 1)
    x = np.cos(np.pi * (order + 0.5 - m) / (order + 1))
    z = np.cos(np.pi * (order - m) / order).round(3)
    t = (0.5 - 0.5 * np.sign(z) * abs(z) ** phi).round(3)
    a = [(1 if n else 0.5) * 2 / (order + 1) * t @ np.cos(n * np.arccos(x)) for n in m]
    terms = [EYE, EYE - 2 * P]
    while len(terms) <= order:
        terms.append(2 * terms[1] @ terms[-1] - terms[-2])
    exact = R @ di(-beta) @ (np.tensordot(a, terms, 1) + 0.2 * V @ V.T) @ di(beta)
    check("ChebyCF", {"rank": 6, "order": order, "flatness": phi, "degree_power": beta}, exact)


def largest_of_rows(weights, k):
    places = np.argsort(-weights.round(12), axis=1, kind="stable").argsort(1)
    return np.where(places < k, weights, 0)


def test_rp3beta():
    weights = largest_of_rows(di(-0.7) @ R.T @ du(-0.7) @ R @ di(-0.4) * (1 - EYE), 9)
    weights = largest_of_rows((power(weights.sum(1), -1) @ weights).T, 9).T
    check("RP3beta", {"nearest": 9, "alpha": 0.7, "beta": 0.4}, R @ weights)


def test_cosine_item_knn():
    nearest = largest_of_rows(di(-0.5) @ R.T @ R @ di(-0.5) * (1 - EYE), 9)
    check("ItemKNN", {"nearest": 9, "similarity": "cosine"}, R @ nearest.T)


@pytest.mark.parametrize(
    ("name", "ridge", "p", "alpha", "beta"), [("EDLAE", 200, 0.6, 0, 0), ("DAN", 20, 0.7, 0.3, 0.3)]
)
def test_edlae_and_dan(name, ridge, p, alpha, beta):
    c = np.linalg.inv(R.T @ du(-beta) @ R + np.diag(ridge + R.sum(0) * p / (1 - p)))
    check(name, {}, R @ di(alpha) @ (-c / c.diagonal() * (1 - EYE)) @ di(-alpha))


def test_weighted_pairs_take_the_place_of_the_ones(device):
    weights = np.exp(np.random.default_rng(0).uniform(-6, 1, len(PAIRS))).astype(np.float32)
    pairs = replace(PAIRS, weights=weights)
    x = pairs.matrix().toarray().astype(float)
    users, items, gram = x.sum(1), x.sum(0), x.T @ x

    def check_weighted(name, settings, weights, bias=0):
        check(name, settings, x @ weights + bias, device, pairs)

    xn = power(users, -0.5) @ x @ power(items, -0.5)
    v = np.linalg.svd(xn)[2][:6].T
    ideal = power(items, -0.5) @ v @ v.T @ power(items, 0.5)
    check_weighted("GF-CF", {"rank": 6}, xn.T @ xn + 0.3 * ideal)

    c = np.linalg.inv(x.T @ power(users, -0.3) @ x + np.diag(20 + gram.diagonal() * 0.7 / 0.3))
    check_weighted(
        "DAN", {}, power(items, 0.3) @ (-c / c.diagonal() * (1 - EYE)) @ power(items, -0.3)
    )

    walks = x.T @ power(users, -0.7) @ x @ power(items, -0.4) * (1 - EYE)
    check_weighted("RP3beta", {"alpha": 0.7, "beta": 0.4}, power(walks.sum(1), -1) @ walks)

    lengths = power(gram.diagonal(), -0.5)
    check_weighted("ItemKNN", {"similarity": "cosine"}, lengths @ gram @ lengths * (1 - EYE))
    means, spreads = x.mean(0), power(x.var(0), -0.5)
    pearson = (spreads @ np.cov(x.T, bias=True) @ spreads * (1 - EYE)).clip(min=0)
    check_weighted("ItemKNN", {"averaged": False}, pearson, means - pearson @ means)


def test_singular_vectors_are_found_for_every_component_and_never_beyond_the_rank():
    users = np.arange(120)
    islands = Interactions.from_pairs([*users, *users], [*users // 12, *users // 12 + 10], 120, 90)
    vectors = NormalisedMatrix(islands).leading_vectors(30)
    projection = np.zeros((90, 90))
    projection[:20, :20] = np.tile(np.eye(10), (2, 2)) / 2
    assert vectors.shape == (90, 10)
    assert np.allclose(vectors @ vectors.T, projection, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ChebyCF", "RP3beta"])
def test_no_dense_matrix_of_items_is_held(name):
    rng, n_items = np.random.default_rng(0), 12_000  # such a matrix would take 576 MB
    pairs = Interactions.from_pairs(*rng.integers([[200], [n_items]], size=(2, 3000)), 200, n_items)
    forget_peak_memory()
    before = peak_memory_mb()
    model = trainer_of(name, None, {"encoder.rank": 4} if name == "ChebyCF" else {}, pairs).model
    model.scorer()(torch.arange(200))
    assert peak_memory_mb() - before < 150


IALS = {"encoder.dim": 6, "encoder.unseen_weight": 0.2, "encoder.ridge": 0.01}


@pytest.mark.slow
def test_a_sweep_of_ials_solves_each_rows_normal_equations():
    def solved(seen, others):
        def solve(row):
            own, ridge = others[row > 0], 0.01 * (row.sum() + 0.2 * len(others))
            matrix = own.T @ own + 0.2 * others.T @ others + ridge * np.eye(6)
            return np.linalg.solve(matrix, own.sum(0))

        return np.stack([solve(row) for row in seen])

    model = trainer_of("iALS", None, IALS | {"encoder.solver_steps": 12}, PAIRS).model
    users = solved(R, model.items.double().numpy())
    items = solved(R.T, users)
    objective = model.train_epoch() * len(PAIRS)
    assert relative_error(model.users, torch.tensor(users)) < 1e-4
    assert relative_error(model.items, torch.tensor(items)) < 1e-4
    scores = users @ items.T
    penalty = (R.sum(1) + 0.2 * len(items)) @ users**2 + (R.sum(0) + 0.2 * len(users)) @ items**2
    exact = (R * (scores - 1) ** 2 + 0.2 * scores**2).sum() + 0.01 * penalty.sum()
    assert float(objective) == pytest.approx(exact, rel=1e-4)


@pytest.mark.slow
def test_ials_with_its_few_solver_steps_descends_to_the_exact_solvers_objective():
    def curve(**settings):
        trainer = trainer_of("iALS", None, IALS | settings, PAIRS)
        trainer.train(15, ignore)
        return [epoch.loss for epoch in trainer.history]

    few, exact = curve(), curve(**{"encoder.solver_steps": 12})
    assert few == sorted(few, reverse=True) and few[-1] == pytest.approx(exact[-1], rel=2e-3)


@pytest.mark.parametrize(("hidden", "steps", "beta"), [(7, 5, 0.05), (0, 90, 0.2)])
def test_mult_vae_in_value_gradient_and_scores(hidden, steps, beta, monkeypatch):
    settings = {"hidden": hidden, "dim": 3, "anneal_steps": 100}
    model = trainer_of(
        "Mult-VAE", None, {f"encoder.{k}": v for k, v in settings.items()}, PAIRS
    ).model
    model.eval().steps.fill_(steps)
    users, noise = torch.tensor([4, 70, 0, 9]), torch.randn(4, 3)
    monkeypatch.setattr(torch, "randn_like", lambda like: noise)
    ours = model.objective(users)
    ours.backward()

    w = {name: p.detach().double().requires_grad_() for name, p in model.named_parameters()}

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def decode(z):
        return linear("last", linear("decoder.0", z).tanh() if hidden else z)

    r = torch.tensor(R[users])
    first = r / r.norm(dim=1, keepdim=True).clamp(min=1) @ w["first"] + w["first_bias"]
    mu, log_var = (linear("encoder.1", first.tanh()) if hidden else first).split(3, dim=1)
    chances = decode(mu + log_var.exp().sqrt() * noise).softmax(1)
    kl = (mu**2 + log_var.exp() - 1 - log_var).sum(1) / 2
    exact = (-(r * chances.log()).sum(1) + beta * kl).mean()
    exact.backward()
    assert relative_error(ours, exact) < 1e-5
    for name, parameter in model.named_parameters():
        assert relative_error(parameter.grad, w[name].grad) < 1e-4, name
    assert relative_error(model.scorer()(users), decode(mu)) < 1e-5
