import math
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.parts import Constant
from tests.support import ROOT, pairs_of
from trainables.data import Interactions, TrainingData
from trainables.encoders import Model
from trainables.encoders.collaborative.lightgcn import LightGCN
from trainables.errors import Diverged
from trainables.evaluation import ranking, top_lists
from trainables.evaluation.ranking import evaluate

CPU = torch.device("cpu")


class Given(Model):
    def __init__(self, scores):
        torch.nn.Module.__init__(self)
        self.scores = torch.as_tensor(scores).float()

    def scorer(self):
        return lambda users: self.scores.to(users.device)[users]


def test_one_hit_of_three_at_rank_one():
    scores = Given(-np.arange(100)[None])
    metrics = evaluate(scores, pairs_of([[]], 100), pairs_of([[0, 98, 99]], 100), CPU)
    assert metrics["ndcg_at_20"] == pytest.approx(0.4693, abs=5e-5)
    assert metrics["recall_at_20"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(("seed", "n_items"), [(0, 8), (1, 30), (2, 200)])
def test_metrics_match_a_direct_count(device, seed, n_items):
    rng = np.random.default_rng(seed)
    scores, kinds = (
        rng.normal(size=(25, n_items)),
        rng.choice(3, (25, n_items), p=[0.6, 0.25, 0.15]),
    )
    kinds[3] = 0  # a user with nothing held out is left out of the mean
    seen, held = ([np.flatnonzero(row == kind).tolist() for row in kinds] for kind in (1, 2))
    metrics = evaluate(Given(scores), pairs_of(seen, n_items), pairs_of(held, n_items), device)
    for k in ranking.CUTOFFS:
        recalls, ndcgs = [], []
        for user in (user for user in range(25) if held[user]):
            listed = [item for item in np.argsort(-scores[user]) if item not in seen[user]][:k]
            places = [place for place, item in enumerate(listed) if item in held[user]]
            ideal = sum(1 / math.log2(place + 2) for place in range(min(k, len(held[user]))))
            recalls.append(len(places) / len(held[user]))
            ndcgs.append(sum(1 / math.log2(place + 2) for place in places) / ideal)
        assert metrics[f"recall_at_{k}"] == pytest.approx(np.mean(recalls))
        assert metrics[f"ndcg_at_{k}"] == pytest.approx(np.mean(ndcgs))


@pytest.mark.parametrize("liked", [range(20), range(980, 1000)])
def test_equal_scores_are_at_chance_wherever_the_popular_ids_lie(device, liked):
    seen = pairs_of([[500]] * 5, 1000)
    model = Constant(Constant.Config(), TrainingData(seen))
    model.scorer = lambda: lambda users: torch.ones(len(users), 1000, device=device)
    assert evaluate(model, seen, pairs_of([liked] * 5, 1000), device)["recall_at_20"] <= 0.1


def test_a_nan_score_fails(device):
    scores = np.ones((1, 200))
    scores[0, 150] = np.nan
    with pytest.raises(Diverged):
        evaluate(Given(scores), pairs_of([[1]], 200), pairs_of([[0]], 200), device)


def test_block_size_changes_nothing_and_the_graph_is_propagated_once(split, monkeypatch):
    data = split.all_training
    model = LightGCN(LightGCN.Config(), data)
    whole = evaluate(model, data.interactions, split.test, CPU)
    calls, propagate = [], model.graph.propagate
    model.graph.propagate = lambda *arguments: calls.append(1) or propagate(*arguments)
    monkeypatch.setattr(top_lists, "_SCORES_AT_ONCE", 7 * data.n_items)
    assert evaluate(model, data.interactions, split.test, CPU) == whole
    assert len(calls) == 1


def test_cosine_ranking_ignores_the_length_of_vectors():
    data = TrainingData(Interactions.from_pairs([0], [0], 1, 2))
    for ranking_by, best in [("dot", 0), ("cosine", 1)]:
        model = LightGCN(LightGCN.Config(dim=2, layers=0, ranking=ranking_by), data)
        model.table.data = torch.tensor([[1.0, 0], [5, 5], [1, 0]])
        assert model.scorer()(torch.tensor([0])).argmax() == best


LARGE = """
import numpy as np, torch
from trainables.data import Interactions, TrainingData
from trainables.encoders.collaborative.mf import MF
from trainables.evaluation.ranking import recommend
from trainables.host.memory import peak_memory_mb
users = np.arange(50_000)
seen = Interactions.from_pairs(users, users, 50_000, 90_000)
model = MF(MF.Config(dim=8), TrainingData(seen))
print(*recommend(model, seen, users, 20, torch.device("cpu")).shape, peak_memory_mb())
"""


def test_top_k_for_50000_users_and_90000_items_fits_in_2_gb():
    done = subprocess.run([sys.executable, "-c", LARGE], cwd=ROOT, capture_output=True, check=True)
    users, k, megabytes = map(int, done.stdout.split())
    assert (users, k) == (50_000, 20)
    assert megabytes < 2000
