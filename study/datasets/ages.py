"""The ages of training pairs, for the methods that use their order."""

from dataclasses import replace

import numpy as np

from study.datasets.dataset import Dataset
from study.datasets.splits import places_from_last
from trainables.data import Ages, Ids, Interactions, SelectionData, Split, TrainingData
from trainables.errors import InputError


def require_order(dataset: Dataset, method: str) -> None:
    """Refuse a method that uses order, if the dataset has none."""
    if dataset.order is None:
        raise InputError(
            f"{method} uses the order of the pairs, and that of {dataset.name} is not known; "
            "give a time column or, if each user's rows are in time order, ordered = true"
        )


def split_with_ages(split: Split, dataset: Dataset) -> Split:
    """Return the split with ages. Those of each stage come from its own training pairs alone."""
    train, validation = split.selection.train, split.selection.validation
    first = replace(train, ages=_ages_of_part(train.interactions, dataset))
    final = _ages_of_part(split.all_training.interactions, dataset)
    return replace(split, selection=SelectionData(first, validation), final_ages=final)


def everything_with_ages(dataset: Dataset) -> TrainingData:
    """Return all of the dataset's pairs, for a model that is to recommend."""
    pairs, known, test = dataset.everything, dataset.positives, dataset.test
    assert dataset.order is not None
    order = np.empty(len(pairs))
    if test is not None:
        later = np.zeros(len(test)) if dataset.test_order is None else dataset.test_order
        order[pairs.places(test.users, test.items)] = len(known) + _ranks(later)
    order[pairs.places(known.users, known.items)] = _ranks(dataset.order)
    return TrainingData(pairs, dataset.graph, dataset.negatives, _ages(pairs.users, order, dataset))


def _ages_of_part(part: Interactions, dataset: Dataset) -> Ages:
    assert dataset.order is not None
    order = dataset.order[dataset.positives.places(part.users, part.items)]
    return _ages(part.users, order, dataset)


def _ages(users: Ids, order: np.ndarray, dataset: Dataset) -> Ages:
    """Measure age as the test part was cut: along the whole log, or along each user's history."""
    if dataset.split == "time":
        ages = (len(order) + 0.5 - _ranks(order)) / len(order)
    else:
        ages = (places_from_last(users, order) + 0.5) / np.bincount(users)[users]
    return ages.astype(np.float32)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Rank from 1. Equal values share the mean of their ranks."""
    import pandas as pd  # only a method that uses order needs it

    return pd.Series(values).rank().to_numpy()
