"""Training, validation and test parts. Cell keys hash the parts, so they follow any change here."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from study.datasets.dataset import Dataset, ValidationCut
from study.datasets.shortfalls import check_enough_is_left
from trainables.data import Ids, Interactions, LabelledRows, SelectionData, Split, TrainingData
from trainables.errors import InputError

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
Parts = tuple[Interactions, Interactions, Interactions]


def default_split_seed(dataset: Dataset, repeat: int) -> int:
    """Give each repeat its own split if it can have one: splits differ more than methods do."""
    return repeat if dataset.test is None else 0


def split_for_ranking(
    dataset: Dataset, seed: int, validation: ValidationCut | None = None
) -> Split:
    """Cut the parts for top-K ranking. `validation` defaults to the cut that resembles the test."""
    cut = validation or dataset.default_validation
    _check_cut(dataset, cut)
    later = dataset.validation
    if later is not None and dataset.test is not None:
        train, held, test = _fixed_parts(dataset, later, dataset.test)
    else:
        train, held, test = _drawn_parts(dataset, seed, cut)
    check_enough_is_left(dataset, train, held, test, "ranking")
    knowledge = dataset.knowledge_before_test or dataset.graph
    # Under `time` and `last` no model meets the items that only the test part names.
    final_knowledge = dataset.graph if test.n_items > dataset.positives.n_items else None
    return Split(SelectionData(TrainingData(train, knowledge), held), test, later, final_knowledge)


def _drawn_parts(dataset: Dataset, seed: int, cut: ValidationCut) -> Parts:
    rng = np.random.RandomState(seed)  # a stream that NumPy keeps fixed across releases
    known, test, order = dataset.positives, dataset.test, dataset.order
    if test is None:
        held = _random_of_each_user(known, TEST_SHARE, rng)
        known, test = known.where(~held), known.where(held)
        order = None if order is None else order[~held]
    if order is not None and cut == "latest":
        held = last_of_each_user(known.users, order, VALIDATION_SHARE)
    else:
        held = _random_of_each_user(known, VALIDATION_SHARE, rng)
    return known.where(~held), known.where(held), test


def paper_validation(dataset: Dataset) -> ValidationCut:
    """Name the cut of the papers' protocol: random pairs, unless the dataset fixes its own."""
    return "fixed" if dataset.default_validation == "fixed" else "random"


def _check_cut(dataset: Dataset, cut: ValidationCut) -> None:
    if cut == paper_validation(dataset):
        return
    if dataset.default_validation == "fixed":
        source = "a file" if dataset.split == "given" else f'split = "{dataset.split}"'
        cause = f"its validation part comes from {source}; leave data.validation out"
    elif cut != "latest":
        cause = "the choices are latest and random"
    elif dataset.order is None:
        cause = (
            "the order of its users' items is not known; use random or, if each user's rows are "
            "in time order, give ordered = true in a dataset TOML"
        )
    else:
        return
    raise InputError(f"{dataset.name} cannot give data.validation = {cut}: {cause}")


def _fixed_parts(dataset: Dataset, later: Interactions, test: Interactions) -> Parts:
    """A model is scored only on the users and items that it had met by then."""
    known = dataset.positives
    train = known.where(~later.contains(known.users, known.items))
    train = train.resized(int(train.users.max(initial=0)) + 1, int(train.items.max(initial=0)) + 1)
    return train, _within(later, train), test if dataset.split == "given" else _within(test, known)


def _within(pairs: Interactions, known: Interactions) -> Interactions:
    inside = (pairs.users < known.n_users) & (pairs.items < known.n_items)
    return pairs.where(inside).resized(known.n_users, known.n_items)


def split_labelled(dataset: Dataset, seed: int) -> Split:
    """Cut the rows 60/20/20 at random. Users with no training positive leave all three parts."""
    if dataset.negatives is None:
        raise InputError(f"{dataset.name} has no label-0 rows; give --task ranking")
    positives, negatives = dataset.positives, dataset.negatives
    shuffled = np.random.RandomState(seed).permutation(len(positives) + len(negatives))
    of_positives, of_negatives = np.split(_labelled_parts(shuffled), [len(positives)])
    is_kept = positives.where(of_positives == 0).user_degrees > 0
    train, validation, test = (
        LabelledRows(
            positives.where((of_positives == part) & is_kept[positives.users]),
            negatives.where((of_negatives == part) & is_kept[negatives.users]),
        )
        for part in range(3)
    )
    if not all(part.positives and part.negatives for part in (train, validation, test)):
        raise InputError(f"{dataset.name} is too small: each part needs rows of both labels")
    check_enough_is_left(dataset, train.positives, validation.positives, test.positives, "labelled")
    data = TrainingData(train.positives, dataset.graph, train.negatives)
    return Split(SelectionData(data, validation), test)


def dropped_users(dataset: Dataset, split: Split) -> int:
    """Count the users who have no positive to train on."""
    return len(dataset.user_ids) - int((split.selection.train.interactions.user_degrees > 0).sum())


class Coverage(NamedTuple):
    """How many users and held-out pairs a score rests on, and how many there are."""

    users: int
    of_users: int
    pairs: int
    of_pairs: int


def scored(dataset: Dataset, split: Split, part: Literal["validation", "test"]) -> Coverage:
    """Count what one part of a split scores. Labelled rows of both labels count as pairs."""
    held = split.test if part == "test" else split.selection.validation
    if isinstance(held, LabelledRows):
        degrees = held.positives.user_degrees + held.negatives.user_degrees
        rows = len(dataset.positives) + len(dataset.negatives or ())
        sizes = np.bincount(_labelled_parts(np.arange(rows)), minlength=3)
        all_pairs = int(sizes[2] if part == "test" else sizes[1])
    else:
        degrees = held.user_degrees
        all_pairs = len((dataset.test if part == "test" else dataset.validation) or held)
    return Coverage(int(np.count_nonzero(degrees)), len(dataset.user_ids), len(held), all_pairs)


def _labelled_parts(places: Ids) -> Ids:
    """From each row's place in a shuffle to its part: 0 to train, 1 to validate, 2 to test."""
    fifths = places * 5 // len(places)
    return (fifths - 2).clip(min=0)


def places_from_last(users: Ids, order: np.ndarray) -> Ids:
    """Count for each pair how many of its user's pairs come after it in `order`."""
    by_order = np.lexsort((order, users))
    ends = np.bincount(users).cumsum()
    places = np.empty(len(users), np.int64)
    places[by_order] = ends[users[by_order]] - 1 - np.arange(len(users))
    return places


def last_of_each_user(users: Ids, order: np.ndarray, share: float) -> NDArray[np.bool_]:
    """Mark the last `share` of each user's pairs, and at least one if the user has two or more."""
    degrees = np.bincount(users)
    counts = np.where(degrees > 1, np.maximum(1, (share * degrees + 0.5).astype(int)), 0)
    return places_from_last(users, order) < counts[users]


def _random_of_each_user(
    pairs: Interactions, share: float, rng: np.random.RandomState
) -> NDArray[np.bool_]:
    return last_of_each_user(pairs.users, -rng.random_sample(len(pairs)), share)
