import math

import numpy as np
import pytest
import torch

from tests.parts import Constant
from tests.support import pairs_of
from tests.trainables.given import Given
from trainables.data import Interactions, TrainingData
from trainables.encoders.collaborative.lightgcn import LightGCN
from trainables.errors import Diverged, InputError
from trainables.evaluation import top_lists
from trainables.evaluation.ranking import Lists, evaluate
from trainables.metrics import FORMULAS, match_metric, metric_title
from trainables.storage.ranks import parse_ranks, write_ranks

CPU = torch.device("cpu")


def test_one_hit_of_three_at_rank_one():
    scores = Given(-np.arange(100)[None])
    metrics = evaluate(scores, pairs_of([[]], 100), pairs_of([[0, 98, 99]], 100), CPU)
    assert metrics["ndcg_at_20"] == pytest.approx(0.4693, abs=5e-5)
    assert metrics["recall_at_20"] == pytest.approx(1 / 3)


def direct_scores(listed, relevant, k):
    """One user's metrics, straight from their definitions."""
    places = [place for place, item in enumerate(listed[:k], start=1) if item in relevant]
    ideal = sum(1 / math.log2(place + 1) for place in range(1, min(k, len(relevant)) + 1))
    return {
        "recall": len(places) / len(relevant),
        "ndcg": sum(1 / math.log2(place + 1) for place in places) / ideal,
        "precision": len(places) / k,
        "hit": float(bool(places)),
        "mrr": 1 / places[0] if places else 0,
        "map": sum(n / place for n, place in enumerate(places, start=1)) / len(relevant),
    }


@pytest.mark.parametrize(("seed", "n_items"), [(0, 8), (1, 30), (2, 500)])
def test_metrics_from_stored_ranks_match_a_direct_count(device, tmp_path, seed, n_items):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(25, n_items))
    kinds = rng.choice(3, (25, n_items), p=[0.6, 0.25, 0.15])
    kinds[3:5] = 0  # a user with nothing held out is left out of the mean
    kinds[4, 0] = 2
    seen, held = ([np.flatnonzero(row == kind).tolist() for row in kinds] for kind in (1, 2))
    arguments = Given(scores), pairs_of(seen, n_items), pairs_of(held, n_items), device
    write_ranks(tmp_path / "ranks", {"test": Lists.of(*arguments).ranks()})
    ranks = parse_ranks((tmp_path / "ranks").read_bytes(), "ranks")["test"]
    users = [user for user in range(25) if held[user]]
    lists = {u: [item for item in np.argsort(-scores[u]) if item not in seen[u]] for u in users}
    for k in (1, 3, 20, 77, 200):
        direct = [direct_scores(lists[user], held[user], k) for user in users]
        for name in FORMULAS:
            expected = [each[name] for each in direct]
            assert ranks.per_user(f"{name}_at_{k}") == pytest.approx(expected, abs=1e-12), name
    each_epoch = evaluate(*arguments)
    assert len(each_epoch) == 8 and ranks.scores(each_epoch) == each_epoch


def test_damaged_ranks_are_refused(tmp_path):
    lists = Lists.of(Given([[3, 2, 1]]), pairs_of([[]], 3), pairs_of([[1]], 3), CPU)
    write_ranks(tmp_path / "ranks", {"test": lists.ranks()})
    whole = (tmp_path / "ranks").read_bytes()
    for damaged in (b"", b"text", whole[:-30], whole[:80] + bytes(20) + whole[100:]):
        with pytest.raises(InputError, match="damaged"):
            parse_ranks(damaged, "ranks")


def test_a_metrics_name_is_checked_for_its_task():
    assert match_metric("MRR@7", "ranking") == match_metric("mrr_AT_07") == "mrr_at_7"
    assert metric_title(match_metric("hit_at_200", "labelled")) == "Hit@200"
    for name, cause in [
        ("auc", "unknown metric for a ranking task"),
        ("precison_at_5", "did you mean precision_at_5"),
        ("map_at_201", "from 1 to 200"),
        ("map_at_0", "from 1 to 200"),
    ]:
        with pytest.raises(InputError, match=cause):
            match_metric(name, "ranking")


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
    calls, embed = [], model.embed
    model.embed = lambda *arguments: calls.append(1) or embed(*arguments)
    monkeypatch.setattr(top_lists, "_SCORES_AT_ONCE", 7 * data.n_items)
    assert evaluate(model, data.interactions, split.test, CPU) == whole
    assert len(calls) == 1


def test_cosine_ranking_ignores_the_length_of_vectors():
    data = TrainingData(Interactions.from_pairs([0], [0], 1, 2))
    for ranking_by, best in [("dot", 0), ("cosine", 1)]:
        model = LightGCN(LightGCN.Config(dim=2, layers=0, ranking=ranking_by), data)
        model.table.data = torch.tensor([[1.0, 0], [5, 5], [1, 0]])
        assert model.scorer()(torch.tensor([0])).argmax() == best


def test_a_large_catalogue_is_scored_a_few_users_at_a_time():
    n_users, n_items, blocks = 400, 90_000, []
    seen = Interactions.from_pairs(range(n_users), range(n_users), n_users, n_items)
    row, model = torch.arange(n_items).float(), Given([])
    model.scorer = lambda: lambda users: blocks.append(len(users)) or row.repeat(len(users), 1)
    best = top_lists.recommend(model, seen, np.arange(n_users), 20, CPU)
    assert (best == np.arange(n_items)[:-21:-1]).all()
    assert sum(blocks) == n_users and max(blocks) * n_items * 4 < 64 << 20
