"""A sample of users follows the epochs, and all users have the last word."""

import pytest
import torch

from tests.trainers import ignore, trainer_of


@pytest.mark.parametrize(("on_all", "chosen"), [([0.1, 0.2, 0.3], 3), ([0.1, 0.4, 0.3], 2)])
def test_the_samples_best_epoch_must_beat_the_last_on_all_users(split, on_all, chosen):
    trainer = trainer_of("MF", "CL", {"train.epochs": 3}, split.selection.train)
    whole = split.selection.validation
    sample, tables = whole.where(whole.users < 9), []

    def score(held_out, *_):
        table = trainer.model.table.detach().clone()
        if held_out is sample:
            tables.append(table)
        epoch = [torch.equal(table, each) for each in tables].index(True)
        return {"recall_at_20": ([0.1, 0.9, 0.8] if held_out is sample else on_all)[epoch]}

    trainer.score = score
    assert trainer.train_until_best(sample, ignore, whole=whole).best_epoch == chosen
    assert torch.equal(trainer.model.table, tables[chosen - 1])
