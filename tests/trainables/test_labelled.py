from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch

from study.datasets import demo
from study.datasets.splits import dropped_users, split_labelled
from tests.support import PARTS, as_set, pairs_of
from tests.trainables.given import Given
from trainables.cell import Cell, run_cell
from trainables.data import LabelledRows, TrainingData
from trainables.diagnostics.spread import measure_spread
from trainables.errors import Diverged
from trainables.evaluation import evaluate_fully, labelled
from trainables.host.device import CPU
from trainables.method import Method
from trainables.metrics import STORED
from trainables.settings import TrainSettings
from trainables.training.sampling import Sampler


def rows_of(labels):
    return LabelledRows(
        *(pairs_of([np.flatnonzero(row == y) for row in labels], labels.shape[1]) for y in (1, 0))
    )


def f1(scores, labels, threshold):
    hits = ((scores >= threshold) & (labels == 1)).sum()
    return 2 * hits / (((scores >= threshold) & (labels >= 0)).sum() + (labels == 1).sum())


@pytest.mark.parametrize("seed", range(4))
def test_auc_is_pooled_and_f1s_threshold_comes_from_validation(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.integers(4, size=(20, 150))
    scores = (rng.normal(size=kinds.shape) + kinds % 2 + 1).round(seed).astype(np.float32)
    validation, test = np.where(kinds < 2, kinds, -1), np.where(kinds >= 2, kinds - 2, -1)
    nothing = pairs_of([[]] * 20, 150)
    ours = evaluate_fully(Given(scores), nothing, rows_of(test), CPU, rows_of(validation)).metrics

    ones, zeros = scores[test == 1], scores[test == 0]
    wins = scipy.stats.mannwhitneyu(ones.astype(float), zeros.astype(float)).statistic
    assert ours["auc"] == pytest.approx(wins / len(ones) / len(zeros))
    chosen = max(np.unique(scores[validation >= 0]), key=lambda t: f1(scores, validation, t))
    assert ours["f1"] == pytest.approx(f1(scores, test, chosen))
    assert ours["f1_fixed"] == pytest.approx(f1(scores, test, 0))
    assert set(ours) == set(STORED["labelled"]) and ours["recall_at_5"] < ours["recall_at_100"]


def test_equal_scores_are_at_chance_and_nan_fails():
    rows = rows_of(np.array([[1, 1, 0]]))
    assert labelled.Predictions.of(Given([[3, 3, 3]]), rows, CPU).auc() == 0.5
    infinite = labelled.Predictions.of(Given([[np.inf, 3, -np.inf]]), rows, CPU)
    assert infinite.metrics() == {"auc": 1, "f1": 1, "f1_fixed": 1}
    with pytest.raises(Diverged):
        labelled.Predictions.of(Given([[3, np.nan, 3]]), rows, CPU)


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_split_60_20_20_and_users_without_a_training_positive_are_dropped(seed):
    dataset = demo.generate(200, 100)
    few = np.arange(len(dataset.positives)) == dataset.positives.starts[dataset.positives.users]
    dataset = replace(
        dataset, positives=dataset.positives.where(few | (dataset.positives.users > 30))
    )
    split = split_labelled(dataset, seed)
    train = split.selection.train
    parts = [
        LabelledRows(train.interactions, train.negatives),
        split.selection.validation,
        split.test,
    ]
    kept = set(train.interactions.users.tolist())
    assert 0 < dropped_users(dataset, split) == 200 - len(kept)
    for kind in ("positives", "negatives"):
        pairs = sorted(pair for part in parts for pair in as_set(getattr(part, kind)))
        assert pairs == sorted(pair for pair in as_set(getattr(dataset, kind)) if pair[0] in kept)
    sizes = np.array([len(part) for part in parts])
    assert sizes / sizes.sum() == pytest.approx([0.6, 0.2, 0.2], abs=0.01)


@pytest.mark.parametrize("labels", [True, False])
def test_negatives_are_fresh_each_epoch_or_the_fixed_rows(labels):
    data = TrainingData(pairs_of([[0, 1], [2]], 50), negatives=pairs_of([[7], [8, 9]], 50))

    def zeros(kind, seed):
        sampler = Sampler(
            data, TrainSettings(negative_rows=kind, batch_size=2), int(not labels), labels
        )
        rows = torch.cat(
            [torch.stack(b.rows()) for b in sampler.epoch(np.random.default_rng(seed), CPU)], 1
        )
        assert {(u, i) for u, i, y in rows.T.tolist() if y} == as_set(data.interactions)
        return {(u, i) for u, i, y in rows.T.tolist() if not y}

    assert zeros("fresh", 0) != zeros("fresh", 1)
    assert set().union(*(zeros("fixed", seed) for seed in range(9))) == as_set(data.negatives)


def test_other_test_rows_change_nothing_that_is_chosen(tmp_path):
    split = split_labelled(demo.generate(40, 60), 0)
    flipped = replace(split, test=LabelledRows(split.test.negatives, split.test.positives))
    method = Method(f"{PARTS}:PairScorer", "CE", {"train.epochs": 5, "train.lr": 0.05})
    real, other = (
        run_cell(Cell.of(method, s), s, tmp_path / s.fingerprint) for s in (split, flipped)
    )
    assert (real["best_epoch"], real["validation"]) == (other["best_epoch"], other["validation"])
    assert real["test"]["auc"] == pytest.approx(1 - other["test"]["auc"])


def test_uniformity_is_lower_for_vectors_that_spread():
    assert measure_spread(torch.eye(9))["uniformity"] == pytest.approx(-4)
    bunched = measure_spread(torch.ones(9, 4))
    assert (
        bunched["uniformity"] == pytest.approx(0, abs=1e-5) and sum(bunched["angles"][35:37]) == 9
    )
