"""Every metric, against an independent library or a plain transcription."""

import math
from collections import Counter

import numpy as np
import pytest
import pytrec_eval
from scipy import stats

from tests.support import pairs_of
from tests.trainables.given import Given
from trainables.errors import InputError
from trainables.evaluation import evaluate_fully
from trainables.host.device import CPU
from trainables.metrics import FORMULAS, match_metric
from trainables.metrics.measure import measure
from trainables.storage.lists import parse_lists, write_lists

pytestmark = pytest.mark.slow

USERS, ITEMS = 40, 260
TREC = {
    "recall": "recall",
    "ndcg": "ndcg_cut",
    "precision": "P",
    "hit": "success",
    "map": "map_cut",
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Users have no, one or many held-out items, and the last has only three unseen items."""
    rng = np.random.default_rng(0)
    orders = [rng.permutation(ITEMS).tolist() for _ in range(USERS)]
    sizes = [(20, [0, 1, 7, 230][user % 4]) for user in range(USERS - 1)] + [(ITEMS - 3, 2)]
    seen = [order[:n] for order, (n, _) in zip(orders, sizes, strict=True)]
    held = [order[n : n + m] for order, (n, m) in zip(orders, sizes, strict=True)]
    scores = rng.permuted(np.tile(np.arange(ITEMS), (USERS, 1)), axis=1).astype(float)
    found = evaluate_fully(Given(scores), pairs_of(seen, ITEMS), pairs_of(held, ITEMS), CPU)
    file = tmp_path_factory.mktemp("lists") / "lists.npz"
    write_lists(file, found.lists)
    lists = {
        user: [item for item in np.argsort(-scores[user]).tolist() if item not in seen[user]]
        for user in range(USERS)
        if held[user]
    }
    return seen, held, lists, found.ranks, parse_lists(file.read_bytes(), file)


def trec(held, lists, name, k):
    truth = {str(user): dict.fromkeys(map(str, held[user]), 1) for user in lists if held[user]}
    depth = k if name == "mrr" else None  # trec_eval's reciprocal rank has no cutoff
    run = {
        str(user): {str(item): -place for place, item in enumerate(items[:depth])}
        for user, items in lists.items()
    }
    wanted = "recip_rank" if name == "mrr" else f"{TREC[name]}.{k}"
    found = pytrec_eval.RelevanceEvaluator(truth, {wanted}).evaluate(run)
    return [found[user][wanted.replace(".", "_")] for user in truth]


@pytest.mark.parametrize("name", FORMULAS)
def test_each_users_accuracy_is_trec_evals(case, name):
    _, held, lists, ranks, stored = case
    for k in (1, 2, 20, 199, 200):
        ours, theirs = measure(f"{name}_at_{k}", ranks, None, {}), trec(held, lists, name, k)
        np.testing.assert_allclose(ours.per_user[list(lists)], theirs, rtol=0, atol=1e-9)
        assert ours.score == pytest.approx(np.mean(theirs), abs=1e-9)
        assert np.isnan(ours.per_user[0])
    odd = ranks.where(stored.held_out.items % 2 == 1).per_user(f"{name}_at_50")
    theirs = trec([[item for item in items if item % 2] for items in held], lists, name, 50)
    np.testing.assert_allclose(odd, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("k", [1, 20, 100])
@pytest.mark.parametrize("group", ["all", "users", "items"])
def test_the_metrics_of_lists_follow_their_definitions(case, k, group):
    seen, _, lists, _, stored = case
    items = range(0, ITEMS, 3) if group == "items" else range(ITEMS)
    if group == "items":
        stored = stored.of_items(np.arange(ITEMS) % 3 == 0)
    if group == "users":
        stored, lists = stored.of_users(np.arange(USERS) > 9), {u: lists[u] for u in lists if u > 9}
    tops = [top for each in lists.values() if (top := [i for i in each[:k] if i in items])]
    degree = Counter(item for each in seen for item in each)
    shown = Counter(item for top in tops for item in top)
    counts = [shown[item] for item in items]
    expected = {
        "coverage": len(shown) / len(items),
        "popularity": np.mean([np.mean([degree[item] for item in top]) for top in tops]),
        "novelty": np.mean(
            [np.mean([math.log2(USERS / max(1, degree[item])) for item in top]) for top in tops]
        ),
        # The second L-moment over the first is Gini's coefficient, with n - 1 in place of n.
        "gini": stats.lmoment(counts, 2) / np.mean(counts) * (1 - 1 / len(counts)),
    }
    for name, value in expected.items():
        assert measure(f"{name}_at_{k}", None, stored, {}).score == pytest.approx(value, abs=1e-9)


def test_an_own_metric_sees_the_hits_and_must_return_numbers(case):
    *_, ranks, stored = case

    def own(function):
        return measure("f.py:f", ranks, stored, {"f.py:f": lambda x: np.asarray(function(x))})

    recall = own(lambda lists: lists.hits[:, :20].sum(1) / lists.relevant)
    np.testing.assert_array_equal(recall[1], measure("recall_at_20", ranks, None, {}).per_user)
    assert own(lambda lists: 3) == (3, None)
    for wrong in (None, "0.5", [1, 2], math.inf):
        with pytest.raises(InputError, match="return"):
            own(lambda lists, wrong=wrong: wrong)


def test_lists_that_are_damaged_or_too_short_are_refused():
    with pytest.raises(InputError, match="damaged"):
        parse_lists(b"PK\x03\x04 cut off", "lists.npz")
    with pytest.raises(InputError, match="from 1 to 100"):
        match_metric("gini@101")
