"""RCL's baselines against dense transcriptions of their formulas, in float64."""

import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.equations import adjacency, relative_error
from tests.support import pairs_of
from tests.trainers import first_batch, trainer_of
from trainables.data import Interactions
from trainables.evaluation.ranking import Lists
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.method import Method

# User 3 and item 8 are isolated.
PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)


def check(loss, settings, formula, device, encoder="MF"):
    """`formula` gets the batch, and every user's and item's vector."""
    small = {"encoder.dim": 5, "encoder.init_std": 0.7}
    trainer = trainer_of(encoder, loss, small | settings, PAIRS, device)
    model = trainer.model.eval()
    batch = first_batch(trainer)
    ours = trainer.learner.objective(batch)
    ours.backward()
    table = model.table.detach().cpu().double().requires_grad_()
    users, items = table.split([PAIRS.n_users, PAIRS.n_items])
    exact = formula(batch, users * (0.01 if encoder == "ENMF" else 1), items)
    exact.backward()
    assert relative_error(ours, exact) < 1e-4
    assert relative_error(model.table.grad, table.grad) < 1e-4


def log1p_exp(x):
    return torch.log(1 + torch.exp(x))


def pointwise(positive, negative, weight):
    def formula(s):
        size = len(s)
        others = sum(negative(s[b, c]) for b in range(size) for c in range(size) if c != b)
        return (positive(s.diagonal()).sum() + weight / (size - 1) * others) / size

    return formula


def pairwise(term, with_own):
    def formula(s):
        pairs = [(b, c) for b in range(len(s)) for c in range(len(s)) if with_own or b != c]
        return sum(term(s[b, b] - s[b, c]) for b, c in pairs) / len(s) ** 2

    return formula


NNCF = {
    "skip-gram": (False, pointwise(lambda s: log1p_exp(-s), log1p_exp, 128)),
    "squared": (False, pointwise(lambda s: (s - 1) ** 2, lambda s: s**2, 8)),
    "logistic": (True, pairwise(lambda lead: log1p_exp(-10 * lead), with_own=True)),
    "hinge": (True, pairwise(lambda lead: (0.1 - lead).clamp(min=0), with_own=False)),
}


@pytest.mark.parametrize("variant", NNCF)
def test_each_nncf_variant_matches_its_formula_and_ranks_as_it_trains(variant, device):
    unit, of_scores = NNCF[variant]

    def formula(batch, users, items):
        u, i = users[batch.users.cpu()], items[batch.items.cpu()]
        return of_scores(F.normalize(u) @ F.normalize(i).T if unit else u @ i.T)

    check("NNCF", {"loss.variant": variant}, formula, device)
    settings = Method("MF", "NNCF", {"loss.variant": variant}).settings()
    assert settings["encoder.ranking"] == ("cosine" if unit else "dot")


def test_a_users_own_ranking_wins_over_the_one_that_a_loss_implies():
    assert Method("MF", "SSM", {"encoder.ranking": "dot"}).settings()["encoder.ranking"] == "dot"


@pytest.mark.parametrize("encoder", ["MF", "ENMF"])
def test_enmfs_loss_is_the_dense_weighted_squared_error_less_its_constant(encoder, device):
    def formula(batch, users, items):
        seen = torch.tensor(PAIRS.matrix().toarray()).double()[batch.users.cpu()]
        errors = (seen - users[batch.users.cpu()] @ items.T) ** 2
        return (torch.where(seen > 0, 1, 0.3) * errors).sum() - seen.sum()

    check("WSE", {"loss.unseen_weight": 0.3, "train.batch_size": 4}, formula, device, encoder)


def test_mscl_with_one_slot_and_even_weights_is_half_of_info_nce(device):
    def formula(batch, users, items):
        u, i = F.normalize(users[batch.users.cpu()]), F.normalize(items[batch.items.cpu()])
        return F.cross_entropy(u @ i.T / 0.2, torch.arange(len(u))) / 2

    check("MSCL", {"loss.alpha": 0.5, "loss.slots": 1}, formula, device)


@pytest.mark.parametrize("tau", [0.01, 0.2])
def test_mscl_sums_its_formula_over_slots_of_the_users_own_items(tau, device):
    def formula(batch, users, items):
        slots, total = [batch.items.cpu(), *batch.more_items.cpu()], 0
        assert len(slots) == 4
        for slot in slots:
            assert PAIRS.contains(batch.users.cpu().numpy(), slot.numpy()).all()
            c = F.normalize(users[batch.users.cpu()]) @ F.normalize(items[slot]).T / tau
            total = total + (-0.3 * c.diagonal() + 0.7 * c.exp().sum(1).log()).mean()
        return total

    check("MSCL", {"loss.alpha": 0.3, "loss.slots": 4, "loss.tau": tau}, formula, device)


def test_sampled_softmax_matches_its_formula(device):
    def formula(batch, users, items):
        columns = torch.cat([batch.items[:, None], batch.per_pair(batch.negatives)], 1).cpu()
        c = (F.normalize(users[batch.users.cpu()]) @ F.normalize(items).T).gather(1, columns)
        return -(c / 0.2).log_softmax(1)[:, 0].mean()

    check("SSM", {"loss.samples": 4}, formula, device)


@pytest.mark.parametrize("loss", ["NNCF", "MSCL", "SSM", "WSE"])
def test_a_batch_of_one_row_has_a_finite_loss(loss):
    trainer = trainer_of("MF", loss, {"train.batch_size": 1}, PAIRS)
    trainer.train(1, lambda history: None)
    assert trainer.model.table.isfinite().all()


def test_slightgcn_keeps_the_last_layer_alone():
    model, a = trainer_of("sLightGCN", "MSCL", {}, PAIRS).model, adjacency(PAIRS)
    scale = a.sum(1).clamp(min=1) ** -0.5
    exact = (scale[:, None] * a * scale).matrix_power(2) @ model.table.double()
    assert relative_error(torch.cat(model.all_vectors()), exact) < 1e-5


@pytest.fixture(scope="module")
def dense():
    rng = np.random.default_rng(0)
    seen = rng.random((400, 70)) < rng.uniform(0.1, 0.5, 70)
    seen[:, 0], seen[:, 1] = False, True
    return seen.astype(float), Interactions.from_pairs(*seen.nonzero(), *seen.shape)


def scores_of(encoder, settings, pairs):
    return trainer_of(encoder, None, settings, pairs).model.scorer()(torch.arange(pairs.n_users))


def test_item_knn_matches_the_dense_formula(dense, monkeypatch):
    monkeypatch.setattr("trainables.encoders.closed_form.neighbours._PAIRS_AT_ONCE", 2000)
    seen, pairs = dense
    with np.errstate(invalid="ignore"):
        weights = np.nan_to_num(np.corrcoef(seen.T)).clip(min=0)
    np.fill_diagonal(weights, 0)
    weights[weights < np.sort(weights)[:, [-6]]] = 0
    weights /= weights.sum(1, keepdims=True).clip(min=1e-9)
    exact = seen.mean(0) + (seen - seen.mean(0)) @ weights.T
    assert scores_of("ItemKNN", {"encoder.nearest": 6}, pairs) == pytest.approx(exact, abs=1e-5)


def test_ease_matches_the_dense_formula(dense, monkeypatch):
    monkeypatch.setattr("trainables.encoders.closed_form.ease._BLOCK", 32)
    seen, pairs = dense
    inverse = np.linalg.inv(seen.T @ seen + 5 * np.eye(70))
    exact = seen @ (np.eye(70) - inverse / inverse.diagonal())
    assert scores_of("EASE", {"encoder.ridge": 5}, pairs) == pytest.approx(exact, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "matrices"), [("ItemKNN", 0.2), ("EASE", 1.5)])
def test_no_more_item_matrices_are_held_than_the_model_needs(encoder, matrices):
    rng = np.random.default_rng(0)
    pairs = Interactions.from_pairs(*rng.integers(2000, size=(2, 6000)), 2000, 2000)
    tracemalloc.start()
    trainer_of(encoder, None, {}, pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrices * 4 * 2000**2


def test_ease_refuses_a_catalogue_that_cannot_fit_and_says_what_it_needs():
    with pytest.raises(MemoryError, match=r"needs 40\d\d\d\.\d GB for 3,200,000 items"):
        trainer_of("EASE", None, {}, PAIRS.resized(6, 3_200_000))


@pytest.mark.slow
def test_peak_memory_is_counted_anew_for_each_cell():
    np.ones(300 << 17).sum()
    before = peak_memory_mb()
    forget_peak_memory()
    assert peak_memory_mb() < before - 200


def test_coverage_and_head_and_tail_recall():
    # Items 0 to 5 are the head, and both users are given items 5 to 24.
    seen = pairs_of([[0], [0, 24], [0], *[[0, 1, 2, 3, 4, 5]] * 2], 30)
    held_out = pairs_of([[1, 5, 6, 29], [7], [], [], []], 30)
    lists = Lists(seen, held_out, np.array([0, 1]), np.tile(np.arange(5, 25), (2, 1)))
    assert lists.reach() == pytest.approx(
        {"coverage": 20 / 30, "head_recall": 0.5, "tail_recall": 0.75}
    )
