"""Splits for studies of robustness: fewer training pairs, or false ones among them.

The held-out pairs stay as they are, and so do the items that each user's list is drawn from.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from trainables.data import HeldOut, Interactions, LabelledRows, SelectionData, Split, TrainingData
from trainables.errors import InputError
from trainables.storage.files import content_key


@dataclass(frozen=True, eq=False)
class HeldOutPairs(Interactions):
    """Held-out pairs that carry the true training pairs, which the model was not given."""

    seen: Interactions

    @property
    def fingerprint(self) -> str:
        """A hash of all the pairs that it holds."""
        return content_key(
            [self.resized(self.n_users, self.n_items).fingerprint, self.seen.fingerprint]
        )


@dataclass(frozen=True, eq=False)
class DisturbedSplit(Split):
    """A split whose tested model trains on `final`."""

    final: TrainingData = field(kw_only=True)

    @property
    def all_training(self) -> TrainingData:
        return self.final

    @property
    def fingerprint(self) -> str:
        """A hash of all the pairs that it holds."""
        return content_key([super().fingerprint, self.final.fingerprint])


def truly_seen(trained_on: Interactions, held_out: Interactions) -> Interactions:
    """Return the pairs to leave out of the lists that `held_out` judges."""
    return held_out.seen if isinstance(held_out, HeldOutPairs) else trained_on


def disturb(split: Split, known: Interactions, fraction: float, noise: float, seed: int) -> Split:
    """Keep a `fraction` of the training pairs, and add `noise` times as many false ones.

    No false pair is among `known`. The pairs of a smaller fraction are among those of a larger
    one, and the tested model has all the pairs that the select stage had.
    """
    if fraction == 1 and noise == 0:
        return split
    rng = np.random.RandomState([seed, 1])  # a stream that NumPy keeps fixed across releases
    train, whole = split.selection.train, split.all_training
    first, everything = train.interactions, whole.interactions
    widened = first.resized(everything.n_users, everything.n_items)
    added_later = everything.where(~widened.contains(everything.users, everything.items))
    kept, kept_later = _thinned(first, fraction, rng), _thinned(added_later, fraction, rng)
    negatives = train.negatives and _thinned(train.negatives, fraction, rng)

    early = kept.union(_false_pairs(kept, noise, known, rng))
    late = kept_later.union(_false_pairs(kept_later, noise, known.union(early), rng))
    validation = _carrying(split.selection.validation, first)
    return DisturbedSplit(
        SelectionData(TrainingData(early, train.graph, negatives), validation),
        _carrying(split.test, everything),
        final=TrainingData(late.union(early), whole.graph, negatives),
    )


def _thinned(pairs: Interactions, fraction: float, rng: np.random.RandomState) -> Interactions:
    """Keep a random share of the pairs. A user's last pair goes only after all the others."""
    draws = rng.random_sample(len(pairs))
    by_user = np.lexsort((draws, pairs.users))
    draws[by_user[pairs.starts[:-1][pairs.user_degrees > 0]]] -= 1
    keep = np.zeros(len(pairs), bool)
    keep[np.argsort(draws, kind="stable")[: round(fraction * len(pairs))]] = True
    return pairs.where(keep)


def _false_pairs(
    pairs: Interactions, noise: float, known: Interactions, rng: np.random.RandomState
) -> Interactions:
    """Give a random share of the pairs' users an item each that they do not have in `known`."""
    users = pairs.users[rng.permutation(len(pairs))[: round(noise * len(pairs))]]
    taken = known.where(known.items < pairs.n_items).user_degrees[: pairs.n_users]
    if (np.bincount(users, minlength=pairs.n_users) > pairs.n_items - taken).any():
        raise InputError(f"data.noise = {noise:g}: a user has too few unseen items left to add")
    items = np.zeros(len(users), np.int64)
    open_places = np.arange(len(users))
    while len(open_places):
        items[open_places] = rng.randint(pairs.n_items, size=len(open_places))
        is_new = np.zeros(len(users), bool)
        is_new[np.unique(users * pairs.n_items + items, return_index=True)[1]] = True
        open_places = np.flatnonzero(~is_new | known.contains(users, items))
    return Interactions.from_pairs(users, items, pairs.n_users, pairs.n_items)


def _carrying(held_out: HeldOut, seen: Interactions) -> HeldOut:
    def carried(pairs: Interactions) -> HeldOutPairs:
        return HeldOutPairs(pairs.users, pairs.items, pairs.n_users, pairs.n_items, seen)

    if isinstance(held_out, LabelledRows):
        return replace(held_out, positives=carried(held_out.positives))
    return carried(held_out)
