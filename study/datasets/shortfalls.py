"""Refusing a split that leaves almost nothing to train or score on, with its cause."""

from collections.abc import Mapping

import numpy as np

from study.datasets.dataset import Dataset
from trainables.data import Interactions
from trainables.errors import InputError

ENOUGH_USERS = 30
"""A part must score this many users, or a tenth of all users if that is fewer."""
LEAST_TRAINING_SHARE = {"time": 0.25, "given": 0.05}
"""Of all pairs. The other splits cut each user's items, and so leave at least a third."""


def check_enough_is_left(
    dataset: Dataset,
    train: Interactions,
    held_out: Mapping[str, Interactions],
    is_labelled: bool = False,
) -> None:
    """Raise an InputError if a part is too small to give a meaningful score."""
    all_pairs = len(dataset.positives) + len(dataset.test or ())
    enough = max(1, min(ENOUGH_USERS, len(dataset.user_ids) // 10))
    if len(train) < LEAST_TRAINING_SHARE.get(dataset.split, 0) * all_pairs:
        shortfall = f"leaves {len(train):,} of {all_pairs:,} pairs to train on"
        if dataset.split == "given":
            raise InputError(
                f"{dataset.name} {shortfall}; are its training and test files swapped?"
            )
        raise InputError(f"{dataset.name} {shortfall}: {_cause(dataset, enough)}")
    for part, pairs in held_out.items():
        if dataset.split == "given":
            _check_ids_are_shared(
                dataset, part, dataset.test if part == "test" else dataset.validation
            )
        users = np.count_nonzero(pairs.user_degrees)
        is_chosen_by_user = dataset.split == "given" and (
            part == "test" or dataset.validation is not None
        )
        if users < (1 if is_chosen_by_user else enough):
            shortfall = f"leaves {users:,} of {len(dataset.user_ids):,} users with a {part} pair"
            cause = (
                "too few have several rows of label 1" if is_labelled else _cause(dataset, enough)
            )
            raise InputError(f"{dataset.name} {shortfall}: {cause}")


def _check_ids_are_shared(dataset: Dataset, part: str, pairs: Interactions | None) -> None:
    """Refuse a given part of which under a tenth is about training's users, or its items."""
    if pairs is None:
        return
    if len(pairs) == 0:
        raise InputError(f"{dataset.name} has no {part} pair that is not also a training pair")
    known = dataset.positives
    train = (
        known.where(~pairs.contains(known.users, known.items)) if part == "validation" else known
    )
    for role, numbers, trained, ids in [
        ("user", pairs.users, train.users, dataset.user_ids),
        ("item", pairs.items, train.items, dataset.item_ids),
    ]:
        is_new = numbers > trained.max(initial=-1)  # training's ids are numbered first
        if is_new.mean() > 0.9 and (len(pairs) >= 5 or part == "validation"):
            raise InputError(
                f"{dataset.name}: {is_new.sum():,} of {len(pairs):,} {part} pairs have {role}s "
                f"that training lacks, such as {ids[numbers[is_new][0]]!r} where training has "
                f"{ids[0]!r}; the parts must share their {role}s, and spell them alike"
            )


def _cause(dataset: Dataset, enough: int) -> str:
    """Say why a split is short, and which other one would not be."""
    is_given = dataset.split == "given"
    degrees = (dataset.positives if is_given else dataset.everything).user_degrees
    splittable = np.count_nonzero(degrees >= (2 if is_given else 3))
    if splittable < enough or dataset.split in ("user", "latest", "given"):
        needed = (
            "the two training items that validation needs" if is_given else "an item for each part"
        )
        hopeless = ', even under split = "user"' if dataset.split in ("time", "last") else ""
        return f"it is too small{hopeless}, since only {splittable:,} users have {needed}"
    if dataset.split == "time" and _is_cut_unevenly(dataset):
        return (
            'too many of its rows have one and the same time; give split = "user" in a dataset TOML'
        )
    return (
        "most later pairs are of users or items that are new by then; "
        'give split = "latest" in a dataset TOML'
    )


def _is_cut_unevenly(dataset: Dataset) -> bool:
    """Rows of one time stay together, which moves the cuts away from 72%, 8% and 20%."""
    validation, test = len(dataset.validation or ()), len(dataset.test or ())
    shares = np.array([validation, test]) / (len(dataset.positives) + test)
    ratios = shares / [0.08, 0.2]
    return bool(((ratios < 0.5) | (ratios > 2)).any())
