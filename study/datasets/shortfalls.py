"""Refusing a split that leaves almost nothing to train or score on, with its cause."""

import numpy as np

from study.datasets.dataset import Dataset
from trainables.data import Interactions, Task
from trainables.errors import InputError

ENOUGH_USERS = 30
"""A part must score this many users, or a tenth of all users if that is fewer."""
LEAST_TRAINING_SHARE = {"time": 0.25, "given": 0.05}
"""Of all pairs. The other splits cut each user's items, and so leave at least a third."""


def check_enough_is_left(
    dataset: Dataset, train: Interactions, validation: Interactions, test: Interactions, task: Task
) -> None:
    """Raise an InputError if a part is too small to give a meaningful score."""
    all_pairs = len(dataset.positives) + len(dataset.test or ())
    enough = max(1, min(ENOUGH_USERS, len(dataset.user_ids) // 10))
    is_given = dataset.split == "given"
    if len(train) < LEAST_TRAINING_SHARE.get(dataset.split, 0) * all_pairs:
        cause = "are its training and test files swapped?" if is_given else _cause(dataset, enough)
        raise InputError(
            f"{dataset.name} leaves {len(train):,} of {all_pairs:,} pairs to train on: {cause}"
        )
    parts = [("validation", validation, dataset.validation), ("test", test, dataset.test)]
    for part, scored, whole in parts:
        if is_given and whole is not None:  # a file may be as small as its maker likes
            _check_ids_are_shared(
                dataset, part, whole, train if part == "validation" else dataset.positives
            )
            if scored:
                continue
        users = np.count_nonzero(scored.user_degrees)
        if users < enough:
            cause = (
                _cause(dataset, enough)
                if task == "ranking"
                else "too few have several rows of label 1"
            )
            raise InputError(
                f"{dataset.name} leaves {users:,} of {len(dataset.user_ids):,} users "
                f"with a {part} pair: {cause}"
            )
        is_learnt = np.bincount(train.items, minlength=scored.n_items)[scored.items] > 0
        if enough > 1 and task == "ranking" and is_learnt.sum() < enough:
            raise InputError(
                f"{dataset.name}: only {is_learnt.sum():,} of {len(scored):,} {part} pairs have an "
                "item that training has; is the item column the right one?"
            )


def _check_ids_are_shared(
    dataset: Dataset, part: str, pairs: Interactions, train: Interactions
) -> None:
    """Refuse a given part of which under a tenth is about training's users, or its items."""
    if len(pairs) == 0:
        raise InputError(f"{dataset.name} has no {part} pair that is not also a training pair")
    for role, numbers, count, ids in [
        ("user", pairs.users, train.n_users, dataset.user_ids),
        ("item", pairs.items, train.n_items, dataset.item_ids),
    ]:
        is_new = numbers >= count  # training's ids are numbered first
        if is_new.mean() > 0.9 and (len(pairs) >= 5 or part == "validation"):
            raise InputError(
                f"{dataset.name}: {is_new.sum():,} of {len(pairs):,} {part} pairs have {role}s "
                f"that training lacks, such as {ids[numbers[is_new][0]]!r} where training has "
                f"{ids[0]!r}; the parts must share their {role}s, and spell them alike"
            )


def _cause(dataset: Dataset, enough: int) -> str:
    """Say why a split is short, and which other one would not be."""
    if dataset.split == "given":
        return "it is too small, since too few have the two training items that validation needs"
    splittable = np.count_nonzero(dataset.everything.user_degrees >= 3)
    if splittable < enough:
        return (
            f'it is too small even for split = "user", since {splittable:,} of them have an item '
            "for each part"
        )
    if dataset.split == "time" and _is_cut_unevenly(dataset):
        cause, remedy = "too many of its rows have one and the same time", "user"
    else:
        cause, remedy = "most later pairs are of users or items that are new by then", "latest"
    return f'{cause}; give split = "{remedy}" in a dataset TOML'


def _is_cut_unevenly(dataset: Dataset) -> bool:
    """Rows of one time stay together, which moves the cuts away from 72%, 8% and 20%."""
    validation, test = len(dataset.validation or ()), len(dataset.test or ())
    shares = np.array([validation, test]) / (len(dataset.positives) + test)
    ratios = shares / [0.08, 0.2]
    return bool(((ratios < 0.5) | (ratios > 2)).any())
