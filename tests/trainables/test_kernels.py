import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import torch
import torch.nn.functional as F

from tests import equations
from tests.equations import relative_error
from tests.support import ROOT
from trainables.kernels.activation import leaky_sum
from trainables.kernels.contrastive import Terms, contrastive_loss
from trainables.kernels.rows import layer_sum
from trainables.kernels.sparse import SparseMatrix
from trainables.kernels.topk import top_k


def loss_of(users, items, terms):
    return contrastive_loss(F.normalize(users), F.normalize(items), terms)


@pytest.mark.parametrize("size", [2, 3, 131])
@pytest.mark.parametrize("tau", [0.01, 0.05, 0.2, 2.0])
@pytest.mark.parametrize(
    ("gamma", "lambda_", "positives"), [(0, 0, 2), (3, 0, 2), (0, 1, 1), (3, 0.2, 2), (8, 2, 10)]
)
def test_contrastive_loss_matches_its_equations(device, size, tau, gamma, lambda_, positives):
    torch.manual_seed(size)
    users = torch.randn(size, 6, dtype=torch.float64, requires_grad=True)
    items = (users.detach() + torch.randn_like(users)).requires_grad_()
    terms = Terms(tau, gamma, lambda_, positives)
    exact = equations.contrastive(users, items, *terms)
    inputs = [tensor.detach().float().to(device).requires_grad_() for tensor in (users, items)]
    ours = loss_of(*inputs, terms)

    assert relative_error(ours, exact) < 1e-4
    gradients = (
        torch.autograd.grad(3 * ours, inputs),
        torch.autograd.grad(3 * exact, [users, items]),
    )
    for our_gradient, exact_gradient in zip(*gradients, strict=True):
        assert relative_error(our_gradient, exact_gradient) < 1e-4


@pytest.mark.parametrize(
    "items", [[[1.0, 0]], [[1.0, 0], [-1, 0]], [[0.0, 0], [0, 0]], [[1.0, 0], [1, 0], [1, 0]]]
)
def test_extreme_batches_give_a_finite_loss_and_gradient(device, items):
    items = torch.tensor(items, device=device, requires_grad=True)
    loss = loss_of(items, items, Terms(0.01, 3, 0.5, 2))
    loss.backward()
    assert loss.isfinite() and items.grad.isfinite().all()


def test_nan_reaches_the_loss(device):
    items = torch.randn(70, 4, device=device)
    items[69] = torch.nan
    assert loss_of(torch.randn(70, 4, device=device), items, Terms(0.2, 3, 0.2, 2)).isnan()


@pytest.mark.parametrize("layers", [0, 1, 2, 4])
@pytest.mark.parametrize("picked", [3, 80])
def test_propagation_matches_dense_powers(device, layers, picked):
    torch.manual_seed(0)
    matrix = scipy.sparse.random_array((40, 40), density=0.2, rng=np.random.default_rng(0))
    dense, nodes = torch.tensor(matrix.toarray()), torch.randint(40, (picked,))
    table = torch.randn(40, 5, dtype=torch.float64, requires_grad=True)
    exact = torch.stack([dense.matrix_power(k) @ table for k in range(layers + 1)])[:, nodes]
    our_table = table.detach().float().to(device).requires_grad_()
    ours = SparseMatrix(matrix).to(device).propagate(our_table, layers, nodes.to(device))
    upstream = torch.randn_like(exact)
    exact.backward(upstream)
    ours.backward(upstream.float().to(device))

    assert relative_error(ours, exact) < 1e-5
    assert relative_error(our_table.grad, table.grad) < 1e-5


@pytest.mark.parametrize("layers", [0, 1, 2, 3])
@pytest.mark.parametrize("picked", [3, 80])
def test_a_weighted_sum_of_layers_matches_dense_powers(device, layers, picked):
    torch.manual_seed(0)
    matrix = scipy.sparse.random_array((40, 40), density=0.2, rng=np.random.default_rng(0))
    dense, nodes = torch.tensor(matrix.toarray()), torch.randint(40, (picked,))
    shapes = (40, 5), (layers + 1,)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    table, weights = inputs
    exact = sum(weight * dense.matrix_power(k) @ table for k, weight in enumerate(weights))[nodes]
    our_inputs = [each.detach().float().to(device).requires_grad_() for each in inputs]
    ours = layer_sum(SparseMatrix(matrix).to(device), *our_inputs, nodes.to(device))
    upstream = torch.randn_like(exact)
    exact.backward(upstream)
    ours.backward(upstream.float().to(device))

    assert relative_error(ours, exact) < 1e-5
    for our_input, exact_input in zip(our_inputs, inputs, strict=True):
        assert relative_error(our_input.grad, exact_input.grad) < 1e-5


def fully_sorted(scores, k, priority):
    return [np.lexsort((-priority, -row))[:k].tolist() for row in scores]


@pytest.mark.parametrize("seed", range(20))
def test_top_k_matches_a_full_sort(device, seed):
    rng = np.random.default_rng(seed)
    width = int(rng.integers(1, 400))
    k = int(rng.integers(1, min(width, 60) + 1))
    scores = torch.tensor(rng.normal(size=(4, width)).round(seed % 3)).float()
    scores[rng.random(scores.shape) < 0.3] = -torch.inf
    priority = rng.permutation(width)
    best = top_k(scores.to(device), k, torch.tensor(priority, device=device))
    assert best.tolist() == fully_sorted(scores.numpy(), k, priority)


def test_top_k_flags_a_nan_anywhere_in_a_row(device):
    scores = -torch.arange(300.0, device=device).repeat(2, 1)
    scores[1, 299] = torch.nan
    assert top_k(scores, 2, torch.arange(300, device=device)).tolist() == [[0, 1], [-1, -1]]


@pytest.mark.parametrize("seed", range(12))
def test_top_k_of_long_rows_matches_a_full_sort_with_its_ties_broken_by_priority(device, seed):
    rng = np.random.default_rng(seed)
    scores = (
        (rng.normal(seed % 4 - 2, size=(40, 5000)) * 10.0 ** (seed - 6)).round(8 - seed).astype("f")
    )
    scores[rng.random(scores.shape) < 0.1 * (seed % 11)] = -np.inf
    priority, k = rng.permutation(5000), [2, 20, 100][seed % 3]
    best = top_k(torch.tensor(scores, device=device), k, torch.tensor(priority, device=device))
    assert best.tolist() == fully_sorted(scores, k, priority)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_top_k_flags_a_nan_of_either_sign_in_a_low_chunk(nan):
    scores = -torch.arange(3000.0)[None]
    scores[0, 2000] = nan
    assert top_k(scores, 2, torch.arange(3000)).tolist() == [[-1, -1]]


def test_the_leaky_sum_drops_its_share_and_passes_gradients_where_it_kept(device):
    torch.manual_seed(0)
    inputs = [torch.randn(201, 99, device=device, requires_grad=True) for _ in range(2)]
    ours, upstream = leaky_sum(*inputs, 0.25), torch.randn(99, 201, device=device).T
    assert float((ours == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    exact = sum(F.leaky_relu(each, 0.2) for each in inputs) * (ours != 0) / 0.75
    torch.testing.assert_close(ours, exact)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, inputs, upstream) for out in (ours, exact))
    )
    assert not torch.equal(ours, leaky_sum(*inputs, 0.25))


def test_several_threads_give_the_same_answers_and_stay_several():
    def answers():
        torch.manual_seed(0)
        users, items = torch.randn(2, 700, 800, requires_grad=True)
        loss = loss_of(users, items, Terms(0.2, 3, 0.2, 2))
        best = top_k(users.detach(), 5, torch.arange(800))
        return loss, torch.autograd.grad(loss, [users, items]), best, leaky_sum(users, items, 0.5)

    alone = answers()
    torch.set_num_threads(3)
    try:
        torch.testing.assert_close(answers(), alone)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


REORDERED_SUMS = """
import torch
from trainables.kernels.contrastive import Terms, contrastive_loss
from trainables.kernels.pooling import weighted_means
torch.manual_seed(0)
table, weights = torch.randn(256, 40, requires_grad=True), torch.rand(9, requires_grad=True)
means = weighted_means(table, torch.randint(256, (256, 5)), weights, torch.randint(9, (256, 5)))
contrastive_loss(*torch.nn.functional.normalize(means).chunk(2), Terms(0.2, 3, 0.2, 2)).backward()
print(table.grad.tolist(), weights.grad.tolist())
"""


@pytest.mark.slow
def test_kernels_give_the_same_bits_when_just_compiled_and_when_loaded_from_the_cache(tmp_path):
    def gradients():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", REORDERED_SUMS], cwd=ROOT, env=env)

    compiled = gradients()
    assert list(tmp_path.rglob("*.nbc"))
    assert gradients() == compiled
