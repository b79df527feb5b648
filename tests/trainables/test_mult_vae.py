"""Mult-VAE's fast recipe: a softmax estimated from shares of the items, and a falling rate."""

import pytest
import torch

from tests.equations import relative_error
from tests.support import pairs_of
from tests.trainers import trainer_of

HISTORIES = [[0, 1], [4], [], [2, 3, 5]]


@pytest.mark.parametrize("first_items_logit", [0, 30])
def test_a_user_meets_one_share_and_no_chance_exceeds_the_best_possible(
    first_items_logit, monkeypatch
):
    settings = {"encoder.hidden": 0, "encoder.dim": 3, "encoder.sampled_items": 3}
    model = trainer_of("Mult-VAE", None, settings, pairs_of(HISTORIES, n_items=6)).model
    model.last.bias.data[:2] = first_items_logit
    monkeypatch.setattr(torch, "randperm", lambda n, device: torch.arange(n).flip(0))
    decoded = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
    ours = model._log_likelihood(decoded, model._histories(torch.arange(4)))

    logits, exact = model.last(decoded).double(), 0
    for user, share in [(0, [3, 4, 5]), (1, [3, 4, 5]), (3, [0, 1, 2])]:
        own = logits[user, HISTORIES[user]]
        total = max(2 * logits[user, share].exp().sum(), len(own) * own.mean().exp())
        exact = exact + (own - total.log()).sum()
    assert relative_error(ours, exact) < 1e-5 and ours < 0
    gradients = [torch.autograd.grad(each, model.last.weight)[0] for each in (ours, exact)]
    assert relative_error(*gradients) < 1e-4


def test_the_rate_is_held_for_half_of_its_epochs_and_never_falls_below_zero():
    settings = {"encoder.hidden": 0, "encoder.dim": 3, "encoder.lr": 0.1}
    settings |= {"encoder.falling_epochs": 4, "encoder.beta2": 0.9, "encoder.least_steps": 2}
    model = trainer_of("Mult-VAE", None, settings, pairs_of(HISTORIES, n_items=6)).model
    (group,), rates = model.optimisers[0].param_groups, []
    for _ in range(6):
        model.train_epoch()
        rates.append(group["lr"])
    assert rates == pytest.approx([0.1, 0.1, 0.075, 0.025, 0, 0]) and group["betas"] == (0.9, 0.9)
