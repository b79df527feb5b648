"""Training, validation and test parts. Cell keys hash the parts, so they follow any change here."""

import numpy as np

from study.datasets.dataset import Dataset
from trainables.data import Interactions, LabelledRows, SelectionData, Split, TrainingData
from trainables.errors import InputError

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


def default_split_seed(dataset: Dataset, repeat: int) -> int:
    """The split moves a score more than methods differ, so each repeat gets its own if it can."""
    return repeat if dataset.test is None else 0


def split_for_ranking(dataset: Dataset, seed: int) -> Split:
    rng = np.random.RandomState(seed)  # a stream that NumPy keeps fixed across releases
    known, test = dataset.positives, dataset.test
    if test is not None and dataset.validation is not None:
        return _fixed_split(dataset, dataset.validation, test)
    if test is None:
        known, test = _hold_out(known, TEST_SHARE, rng)
    train, validation = _hold_out(known, VALIDATION_SHARE, rng)
    if len(test) == 0:
        raise InputError(f"{dataset.name} is too small: it leaves no pair to test")
    if len(validation) == 0:
        raise InputError(
            f"{dataset.name} is too small: no user has the two training items that validation needs"
        )
    return Split(SelectionData(TrainingData(train, dataset.graph), validation), test)


def _fixed_split(dataset: Dataset, later: Interactions, test: Interactions) -> Split:
    """A model is scored only on the users and items that it had met by then."""
    known = dataset.positives
    train = known.where(~later.contains(known.users, known.items))
    train = train.resized(int(train.users.max(initial=0)) + 1, int(train.items.max(initial=0)) + 1)
    validation = _within(later, train)
    test = test if dataset.split == "given" else _within(test, known)
    if not (train and validation and test):
        remedy = "" if dataset.split == "given" else '; give split = "user" in a dataset TOML'
        part = "test" if validation else "validation"
        raise InputError(
            f"{dataset.name} has no {part} pair of a user and an item that came before{remedy}"
        )
    return Split(SelectionData(TrainingData(train, dataset.graph), validation), test, later)


def _within(pairs: Interactions, known: Interactions) -> Interactions:
    inside = (pairs.users < known.n_users) & (pairs.items < known.n_items)
    return pairs.where(inside).resized(known.n_users, known.n_items)


def split_labelled(dataset: Dataset, seed: int) -> Split:
    """Rows 60/20/20. Users with no training positive leave all three parts."""
    if dataset.negatives is None:
        raise InputError(f"{dataset.name} has no label-0 rows; give --task ranking")
    rng, rows = np.random.RandomState(seed), (dataset.positives, dataset.negatives)
    fifths = rng.permutation(len(rows[0]) + len(rows[1])) * 5 // (len(rows[0]) + len(rows[1]))
    parts = np.split((fifths - 2).clip(min=0), [len(rows[0])])
    kept = rows[0].where(parts[0] == 0).user_degrees > 0
    train, validation, test = (
        LabelledRows(
            *(r.where((p == part) & kept[r.users]) for r, p in zip(rows, parts, strict=True))
        )
        for part in range(3)
    )
    if not all(part.positives and part.negatives for part in (train, validation, test)):
        raise InputError(f"{dataset.name} is too small: each part needs rows of both labels")
    data = TrainingData(train.positives, dataset.graph, train.negatives)
    return Split(SelectionData(data, validation), test)


SPLITTERS = {"ranking": split_for_ranking, "labelled": split_labelled}


def dropped_users(dataset: Dataset, split: Split) -> int:
    return len(dataset.user_ids) - int((split.selection.train.interactions.user_degrees > 0).sum())


def _hold_out(
    pairs: Interactions, share: float, rng: np.random.RandomState
) -> tuple[Interactions, Interactions]:
    """Take `share` of each user's items, and at least one from users with two or more."""
    degrees = pairs.user_degrees
    counts = np.where(degrees > 1, np.maximum(1, (share * degrees + 0.5).astype(int)), 0)
    shuffled = np.lexsort((rng.random_sample(len(pairs)), pairs.users))
    held = np.empty(len(pairs), bool)
    held[shuffled] = np.arange(len(pairs)) - pairs.starts[pairs.users] < counts[pairs.users]
    return pairs.where(~held), pairs.where(held)
