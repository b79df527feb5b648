"""Training, validation and test parts. Cell keys hash the parts, so they follow any change here."""

import numpy as np

from study.datasets.dataset import Dataset
from trainables.data import Interactions, SelectionData, Split, TrainingData
from trainables.errors import InputError

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


def default_split_seed(dataset: Dataset, repeat: int) -> int:
    """The split moves a score more than methods differ, so each repeat gets its own if it can."""
    return repeat if dataset.test is None else 0


def split_for_ranking(dataset: Dataset, seed: int) -> Split:
    rng = np.random.RandomState(seed)  # a stream that NumPy keeps fixed across releases
    known, test = dataset.positives, dataset.test
    if test is None:
        known, test = _hold_out(known, TEST_SHARE, rng)
    train, validation = _hold_out(known, VALIDATION_SHARE, rng)
    if len(validation) == 0:
        raise InputError(
            f"{dataset.name} is too small: no user has the two training items that validation needs"
        )
    return Split(SelectionData(TrainingData(train, dataset.graph), validation), test)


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
