import json

import numpy as np
import pandas as pd
import pytest

from study import api

pytestmark = pytest.mark.slow

USERS = ["007", "7", "NA", "=1+1", *map(str, range(20, 50))]


@pytest.fixture
def log(tmp_path):
    """Even users like even items. `critic` likes nothing, and `7` dislikes the commonest item."""
    rng = np.random.default_rng(0)
    rows = [
        (user, f"@{2 * k + n % 2}", 5)
        for n, user in enumerate(USERS)
        for k in rng.choice(30, 14, replace=False)
    ]
    rows += [(user, "hit", 1 if user == "7" else 5) for user in USERS] + [("critic", "hit", 1)]
    pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "shop.toml").write_text('log = "log.csv"\nmin_rating = 4')
    return tmp_path / "shop.toml"


@pytest.fixture
def recommend(quick, cli, log, results):
    quick(
        "grid",
        "--encoders",
        "Popularity,EASE,MF",
        "--losses",
        "BPR",
        "--datasets",
        log,
        "--set",
        "train.lr=1e-5",
    )
    return lambda *words: cli("recommend", "--datasets", log, "--results", results, *words)


def test_lists_leave_out_what_was_seen_and_strangers_get_the_popular_items(
    recommend, log, results, tmp_path
):
    assert "EASE, from grid" in recommend("--top", 100, "--output", tmp_path / "a.parquet").err
    lists, seen = (
        pd.read_parquet(tmp_path / "a.parquet"),
        pd.read_csv(log.with_name("log.csv"), dtype=str, keep_default_na=False),
    )
    assert set(lists.user) == {*USERS, "critic"} and lists.merge(seen).empty
    assert len(lists) == (len(USERS) + 1) * seen.item.nunique() - len(seen)
    assert set(lists.user[lists.source == "popular"]) == {"critic"}
    assert all(int(item[1:]) % 2 for item in lists[lists.user == "7"].item[:5])

    (tmp_path / "users.txt").write_text("=1+1\nsomebody new\n007\n")
    assert recommend("--users", tmp_path / "users.txt", "--top", 1).status == 0
    lists = pd.read_csv(results / "recommendations/shop.csv", dtype=str)
    assert lists.user.tolist() == ["'=1+1", "somebody new", "007"]
    assert lists.source.tolist() == ["model", "popular", "model"]
    assert lists.item[1] == "hit" and lists.item[0].startswith("'@")


def test_the_choice_ignores_test_scores(recommend, results):
    for file in results.glob("cells/*/result.json"):
        cell = json.loads(file.read_text())
        cell["test"]["recall_at_20"] = float(cell["method"] == "Popularity")
        file.write_text(json.dumps(cell))
    assert "EASE, from grid" in recommend().err


def test_embeddings_give_the_lists_and_one_refit_serves_both(recommend, log, results):
    assert "refitting: epoch 1" in recommend("--method", "mf+bpr", "--embeddings").err
    assert "refitting" not in recommend("--method", "MF-BPR").err
    vectors = api.embeddings(log, "MF-BPR", results=results).set_index(["kind", "id"])
    lists = api.recommend(log, "MF-BPR", users=["007"], top=60, results=results)
    scores = vectors.loc["item"].loc[lists.item] @ vectors.loc["user", "007"]
    assert len(scores) > 30 and scores.is_monotonic_decreasing


def test_bad_requests_are_refused_and_the_log_is_never_overwritten(recommend, cli, log, results):
    before = log.with_name("log.csv").read_bytes()
    for words, cause in [
        (["--output", log.with_name("log.csv")], "which this command reads"),
        (["--output", "lists.xlsx"], "a .csv or a .parquet"),
        (["--method", "MF-BRP"], "did you mean MF-BPR"),
        (["--embeddings"], "EASE has no embeddings"),
        (["--top", 0], "at least 1"),
        (["--datasets", "demo"], "no method that finished on demo"),
    ]:
        done = recommend(*words)
        assert done.status == 2 and cause in done.err
    assert "has results for shop" in cli("recommend", "--results", results).err
    assert log.with_name("log.csv").read_bytes() == before and not (results / "refits").exists()


def test_a_log_that_has_grown_is_refitted_with_the_same_settings(recommend, log, results):
    with log.with_name("log.csv").open("a") as file:
        file.write("late,@2,5\n")
    assert "has changed since then" in recommend().err
    assert '"late",1,' in (results / "recommendations/shop.csv").read_text()


def test_the_api_trains_the_cells_that_a_study_reuses(log, results):
    data = api.load(
        pd.read_csv(log.with_name("log.csv"), dtype=str, keep_default_na=False),
        "shop",
        min_rating=4,
    )
    assert data.key == api.load(log).key
    cell = api.train("MF-RCL", data, {"train.epochs": 2}, results=results)
    runs = api.run(
        ["MF-RCL", "EASE"], data, {"train.epochs": 2}, seeds=2, inline=True, results=results
    )
    first = runs[(runs.cell == cell["key"]) & (runs.metric == "recall_at_20")]
    assert len(runs) == 8 and first.value.item() == cell["test"]["recall_at_20"]
    assert runs.value.dtype == float and runs.equals(api.scores(results=results))


def test_a_user_and_an_item_may_share_an_id(quick, tiny, results):
    quick("grid", "--encoders", "MF", "--losses", "BPR", "--seeds", 1)
    vectors = api.embeddings(tiny, results=results)
    assert vectors[vectors.id == "0"].kind.tolist() == ["user", "item"]
