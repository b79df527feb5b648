"""BSL, DirectAU, CCL, PSL, SL@K and the corrected softmax, against their equations in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.equations import relative_error
from tests.support import pairs_of
from tests.trainers import first_batch, ignore, trainer_of
from trainables.method import Method

PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)
SMALL = {"encoder.dim": 5, "encoder.init_std": 0.7}


def check(loss, settings, formula, device, prepare=lambda loss: None):
    """`formula(c, batch)` gets the cosines of all nodes, and ids in which items are nodes."""
    trainer = trainer_of("MF", loss, SMALL | settings, PAIRS, device)
    prepare(trainer.modules["loss"])
    batch = first_batch(trainer)
    ours = trainer.learner.objective(batch)
    ours.backward()
    table = trainer.model.table.detach().cpu().double().requires_grad_()
    ids = batch.users, batch.items + PAIRS.n_users, batch.negatives + PAIRS.n_users
    exact = formula(F.normalize(table) @ F.normalize(table).T, *(each.tolist() for each in ids))
    exact.backward()
    assert relative_error(ours, exact) < 1e-4
    assert relative_error(trainer.model.table.grad, table.grad) < 1e-4


def each_pair(term, from_batch=0):
    """The mean of `term(c[u], u, i, negatives)`. Negatives from the batch mask the pair's item."""

    def formula(c, users, items, negatives):
        size, total = len(negatives[0]), 0
        for b, (u, i) in enumerate(zip(users, items, strict=True)):
            taken = [items[(b - b % size + n) % len(items)] for n in range(from_batch)]
            others = taken + negatives[b // size][from_batch:]
            total = total + term(c[u], u, i, [j for j in others if j != i or not from_batch])
        return total / len(users)

    return formula


def each_block(term, size):
    def formula(c, users, items, negatives):
        blocks = [(users[b : b + size], items[b : b + size]) for b in range(0, len(users), size)]
        return sum(term(c, u, i) * len(u) for u, i in blocks) / len(users)

    return formula


@pytest.mark.parametrize("block", [14, 4])
def test_bsl_in_the_batch(block, device):
    def term(c, users, items):
        logits = c[users][:, items] / 0.15
        others = (logits.exp() * (1 - torch.eye(len(users)))).sum(1)
        return (-logits.diagonal() + 1.12 * others.log()).mean()

    check("BSL", {"train.block_size": block}, each_block(term, block), device)


@pytest.mark.parametrize("block", [14, 4])
def test_direct_au(block, device):
    def uniformity(c, ids):
        above = tuple(torch.triu_indices(len(ids), len(ids), 1))
        return (-4 * (1 - c[ids][:, ids][above])).exp().mean().log()

    def term(c, users, items):
        spread = (uniformity(c, users) + uniformity(c, items)) / 2
        return (2 * (1 - c[users, items])).mean() + 2 * spread

    check("DirectAU", {"train.block_size": block}, each_block(term, block), device)


@pytest.mark.parametrize("samples", [4, 20])
def test_bsl_with_sampled_negatives(samples, device, monkeypatch):
    def term(c, u, i, js):
        return -c[i] / 0.15 + 1.12 * (c[js] / 0.15).exp().sum().log()

    monkeypatch.setattr("trainables.losses.sampled._SCORES_IN_CACHE", 48)
    check("BSL", {"loss.samples": samples}, each_pair(term), device)


def test_bsl_has_blocks_and_ranks_by_dot_product_only_in_the_batch():
    for samples, expected in [(0, (True, "dot")), (8, (False, "cosine"))]:
        method = Method("MF", "BSL", {"loss.samples": samples})
        assert (method.batch_spec().in_batch, method.settings()["encoder.ranking"]) == expected


def test_ccl(device):
    def term(c, u, i, js):
        return (1 - c[i]).clamp(min=0) + 150 * (c[js] - 0.2).clamp(min=0).mean()

    check("CCL", {"loss.samples": 4, "loss.margin": 0.2}, each_pair(term), device)


@pytest.mark.parametrize(
    ("activation", "s"),
    [
        ("relu", lambda d: (1 + d).relu()),
        ("tanh", lambda d: 1 + d.tanh()),
        ("atan", lambda d: 1 + d.atan()),
    ],
)
def test_psl(activation, s, device):
    def term(c, u, i, js):
        return (s((c[js] - c[i]) / 2) ** (1 / 0.05)).sum().log()

    check("PSL", {"loss.samples": 4, "loss.activation": activation}, each_pair(term), device)


def test_sl_at_k(device):
    q = torch.linspace(-0.5, 0.8, PAIRS.n_users)

    def term(c, u, i, js):
        return ((c[i] - q[u]) / 0.75).sigmoid() * ((c[js] - c[i]) / 0.1).exp().sum().log()

    settings = {"loss.samples": 4, "loss.weight_tau": 0.75}
    check("SL@K", settings, each_pair(term), device, lambda loss: loss.quantiles.copy_(q))


def test_sl_at_k_takes_the_kth_cosine_of_own_and_sampled_items_each_period(monkeypatch):
    settings = {"loss.samples": 4, "loss.k": 3, "loss.period": 2}
    trainer, drawn = trainer_of("MF", "SL@K", SMALL | settings, PAIRS), [8, 3, 3, 6]
    trainer.train(1, ignore)
    quantiles = trainer.modules["loss"].quantiles
    assert not quantiles.any()
    monkeypatch.setattr("trainables.losses.sl_at_k._USERS_AT_ONCE", 4)
    monkeypatch.setattr(torch, "randint", lambda *_, device: torch.tensor(drawn))
    trainer.train(2, ignore)
    users, items = trainer.model.all_vectors()
    for user, cosines in enumerate((users @ items.T).detach().numpy()):
        candidates = [*PAIRS.items[PAIRS.users == user], *drawn]
        assert quantiles[user] == pytest.approx(np.sort(cosines[candidates])[-3], abs=1e-6)


@pytest.mark.parametrize("share", [0.5, 1])
@pytest.mark.parametrize("form", [None, "standard", "corrected"])
def test_mixed_negatives_and_the_log_q_corrections(share, form, device):
    popularity = torch.tensor([0] * PAIRS.n_users + [*PAIRS.item_degrees]) / len(PAIRS)
    q = share * popularity + (1 - share) / PAIRS.n_items

    def term(c, u, i, js):
        e = (c / 0.2).exp()
        if form == "corrected":
            z = (e[js] / (q[js] / (1 - q[i]))).sum()
            return (1 - e[i] / (e[i] + z / 6)).detach() * (z.log() - e[i].log())
        own, others = (e[i] / q[i], e[js] / q[js]) if form else (e[i], e[js])
        return -(own / (own + others.sum())).log()

    settings = {"loss.samples": 6, "loss.batch_share": share}
    settings |= {"loss.log_q": True, "loss.log_q_form": form} if form else {}
    check("SSM", settings, each_pair(term, from_batch=int(6 * share)), device)
