"""How a dataset is cut into training, validation and test parts."""

import re

import numpy as np
import pandas as pd
import pytest

from study.commands.data import describe_dataset
from study.datasets import catalogue, demo, load_dataset
from study.datasets.catalogue import Entry, blob_id
from study.datasets.splits import scored, split_for_ranking, split_labelled
from tests.support import as_set
from trainables.errors import InputError

HISTORIES = {
    str(user): list(map(str, np.random.default_rng(user).permutation(40)[:length]))
    for user, length in enumerate([25, 25, 13, 5, 2, 1])
}


def named(dataset, pairs):
    return {(dataset.user_ids[user], dataset.item_ids[item]) for user, item in as_set(pairs)}


def last(counts, skipped=(0,) * 6):
    return {
        (user, item)
        for (user, items), count, skip in zip(HISTORIES.items(), counts, skipped, strict=True)
        for item in items[::-1][skip : skip + count]
    }


def histories():
    rows = [(u, item, n) for u, items in HISTORIES.items() for n, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@pytest.fixture
def load(tmp_path):
    def write_and_load(log, toml=""):
        log.to_csv(tmp_path / "log.csv", index=False)
        (tmp_path / "mine.toml").write_text(f'log = "log.csv"\n{toml}')
        return load_dataset(str(tmp_path / "mine.toml"))

    return write_and_load


def test_an_ordered_catalogue_dataset_validates_on_the_end_of_each_line(monkeypatch):
    lines = [" ".join([user, *items, items[0]]) for user, items in HISTORIES.items()]
    files = {"train.txt": "\n".join(lines).encode(), "test.txt": b"0 99\n"}
    folder = catalogue.data_folder() / "gowalla"
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    checksums = {name: blob_id(folder / name) for name in files}
    datasets = []
    for ordered in (True, False):
        monkeypatch.setitem(catalogue.CATALOGUE, "gowalla", Entry("", "", checksums, ordered))
        datasets.append(load_dataset("gowalla"))
    ordered, blind = datasets
    latest = split_for_ranking(ordered, 0).selection.validation
    assert named(ordered, latest) == last([3, 3, 1, 1, 1, 0])
    random = split_for_ranking(ordered, 0, "random")
    assert (random.selection.validation.user_degrees == latest.user_degrees).all()
    assert (ordered.key, random.fingerprint) == (blind.key, split_for_ranking(blind, 0).fingerprint)
    with pytest.raises(InputError, match="order of its users' items is not known"):
        split_for_ranking(blind, 0, "latest")


@pytest.mark.parametrize("by", ["time", "row"])
def test_the_latest_split_tests_on_each_users_last_fifth(load, by):
    if by == "time":
        dataset = load(histories().sample(frac=1, random_state=0), 'split = "latest"')
    else:
        dataset = load(histories().sort_values("time")[["user", "item"]], "ordered = true")
    split, tested = split_for_ranking(dataset, 0), [5, 5, 3, 1, 1, 0]
    assert (dataset.split, dataset.default_validation) == ("latest", "latest")
    assert named(dataset, split.test) == last(tested)
    assert named(dataset, split.selection.validation) == last([2, 2, 1, 1, 0, 0], tested)


def test_a_cut_that_the_data_cannot_give_is_refused(load):
    with pytest.raises(InputError, match="needs a time column, or ordered = true"):
        load(histories()[["user", "item"]], 'split = "latest"')
    dataset = load(histories(), 'split = "last"')
    assert dataset.default_validation == "fixed"
    for cut in ("random", "latest"):
        with pytest.raises(InputError, match='comes from split = "last"'):
            split_for_ranking(dataset, 0, cut)


def test_scored_counts_the_pairs_that_are_too_new_to_score(load):
    rows = [(user, (user + n) % 4, n) for user in range(4) for n in range(4)]
    log = pd.DataFrame([*rows, (0, 9, 9), (7, 0, 9)], columns=["user", "item", "time"])
    dataset = load(log, 'split = "last"')
    assert scored(dataset, split_for_ranking(dataset, 0), "test") == (3, 5, 3, 4)


def test_scored_counts_labelled_rows_of_both_labels():
    dataset = demo.generate(60, 80)
    split, rows = split_labelled(dataset, 0), 2 * len(dataset.positives)
    counts = scored(dataset, split, "validation")
    held = split.selection.validation
    assert counts.users == len({*held.positives.users, *held.negatives.users})
    assert counts.pairs == len(held) <= counts.of_pairs == pytest.approx(rows / 5, abs=1)


def large_log():
    rng = np.random.default_rng(0)
    users, items = rng.integers(400, size=6000), rng.integers(300, size=6000)
    return pd.DataFrame({"user": users, "item": items, "time": np.arange(6000)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.assign(time=log.time.clip(upper=180)), "one and the same time"),
        (lambda log: log.assign(time=log.time.clip(lower=5820)), "one and the same time"),
        (lambda log: log.assign(time=log.time.mask(log.time.between(600, 4600), 600)), "same time"),
        (lambda log: log.assign(user=log.time // 15), "users or items that are new"),
        (lambda log: log.assign(item=log.time // 20), "users or items that are new"),
    ],
)
def test_a_time_split_that_leaves_almost_nothing_is_refused_with_a_remedy(load, change, cause):
    log = change(large_log())
    with pytest.raises(InputError, match=cause) as refusal:
        split_for_ranking(load(log), 0)
    remedy = re.search(r'split = "\w+"', str(refusal.value))[0]
    dataset = load(log, remedy)
    assert scored(dataset, split_for_ranking(dataset, 0), "validation").users > 300


@pytest.mark.parametrize("kind", ["user", "time", "last", "latest"])
def test_a_log_in_which_almost_no_user_returns_is_refused(load, kind):
    log = large_log()
    log = log.assign(user=log.user.where(log.user < 8, 1000 + log.time))
    with pytest.raises(InputError, match="8 of them have an item for each part"):
        split_for_ranking(load(log, f'split = "{kind}"'), 0)


def test_a_log_whose_items_never_come_again_is_refused(load):
    log = large_log().assign(item=np.arange(6000))
    with pytest.raises(InputError, match="is the item column the right one"):
        split_for_ranking(load(log, 'split = "user"'), 0)


def test_labelled_rows_with_almost_no_positives_are_refused(load):
    log = large_log()[["user", "item"]]
    with pytest.raises(InputError, match="too few have several rows of label 1"):
        split_labelled(
            load(log.assign(label=((log.user < 8) | ~log.user.duplicated()).astype(int))), 0
        )


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("test", lambda part: part.assign(user=part.user + 1000), "users that training lacks"),
        ("test", lambda part: part.assign(item=part.item + 1000), "items that training lacks"),
        ("validation", lambda part: part.assign(user=part.user + 1000), "users that training"),
        ("test", lambda part: part.assign(user=part.user.map("{:03}".format)), "spells the user"),
        ("log", lambda part: part[:40], "training and test files swapped"),
    ],
)
def test_given_parts_that_do_not_belong_together_are_refused(tmp_path, key, change, cause):
    log = large_log()[["user", "item"]]
    parts = {"log": log[:4000], "validation": log[4000:4500], "test": log[4500:]}
    parts[key] = change(parts[key])
    for name, part in zip(["train", "valid", "test"], parts.values(), strict=True):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=cause):
        split_for_ranking(load_dataset(str(tmp_path)), 0)


def test_data_prints_what_it_read_even_if_it_cannot_be_split(tmp_path, capsys):
    large_log().assign(time=5).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="same time"):
        describe_dataset(str(tmp_path / "log.csv"))
    assert "users 400" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("is_given", [False, True])
def test_choosing_does_not_depend_on_the_test_parts_items_through_the_knowledge_graph(
    load, tmp_path, is_given
):
    log = large_log().drop_duplicates(["user", "item"])
    (tmp_path / "kg.txt").write_text("".join(f"{item} by a{item % 7}\n" for item in range(310)))
    splits = []
    for last_item in (301, 305):
        log.loc[log.index[-1], "item"] = last_item
        log[5000:].to_csv(tmp_path / "test.csv", index=False)
        toml = 'graph = "kg.txt"\n' + ('test = "test.csv"' if is_given else "")
        dataset = load(log[:5000] if is_given else log, toml)
        splits.append(split_for_ranking(dataset, 0))
    assert splits[0].selection.fingerprint == splits[1].selection.fingerprint
    final = splits[1].all_training
    tails = dict(final.graph.triples[:, ::2])
    for number, item in enumerate(dataset.item_ids[: final.n_items]):
        assert tails[number] == tails[int(item) % 7]
