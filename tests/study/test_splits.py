"""How a dataset is cut into training, validation and test parts."""

import numpy as np
import pandas as pd
import pytest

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
    checksums = {name: blob_id(content) for name, content in files.items()}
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
