"""Typed, immutable arrays. The types say who may see what: only `Split` holds test data."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from trainables.errors import InputError

Ids = NDArray[np.int64]
Ages = NDArray[np.float32]
Task = Literal["ranking", "labelled"]

_LEAST_WEIGHT = 1e-6
"""Keeps the products of old pairs' weights within the range of float32."""


def _digest(*parts: ArrayLike | str) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else np.asarray(part, "<i8").tobytes()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct (user, item) pairs, sorted by user and then by item."""

    users: Ids
    items: Ids
    n_users: int
    n_items: int
    weights: NDArray[np.float32] | None = field(default=None, kw_only=True)
    """How much each pair counts, under `time.recency`. Their mean is 1."""

    def __post_init__(self) -> None:
        self.users.flags.writeable = self.items.flags.writeable = False

    @classmethod
    def from_pairs(cls, users: ArrayLike, items: ArrayLike, n_users: int, n_items: int) -> Self:
        """Sort the pairs and drop repeats."""
        codes = np.sort(np.asarray(users, np.int64) * n_items + np.asarray(items, np.int64))
        codes = codes[np.diff(codes, prepend=-1) > 0]
        return cls(codes // n_items, codes % n_items, n_users, n_items)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def user_degrees(self) -> Ids:
        """How many items each user has."""
        return np.bincount(self.users, minlength=self.n_users)

    @property
    def item_degrees(self) -> Ids:
        """How many users each item has."""
        return np.bincount(self.items, minlength=self.n_items)

    @property
    def user_weights(self) -> np.ndarray:
        """The sum of each user's weights, which without any is their degree."""
        return np.bincount(self.users, self.weights, self.n_users)

    @property
    def item_weights(self) -> np.ndarray:
        """The sum of each item's weights, which without any is its degree."""
        return np.bincount(self.items, self.weights, self.n_items)

    @cached_property
    def starts(self) -> Ids:
        """User `u` has `items[starts[u]:starts[u + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.user_degrees)])

    @cached_property
    def _codes(self) -> Ids:
        """One sorted number for each pair, and a last one so that no search runs off the end."""
        return np.append(self.users * self.n_items + self.items, np.iinfo(np.int64).max)

    def places(self, users: Ids, items: Ids) -> Ids:
        """Return where each of these (user, item) pairs stands among the pairs."""
        return np.searchsorted(self._codes, users * self.n_items + items)

    def contains(self, users: Ids, items: Ids) -> NDArray[np.bool_]:
        """Say for each (user, item) whether it is one of the pairs."""
        return self._codes[self.places(users, items)] == users * self.n_items + items

    def matrix(self) -> scipy.sparse.csr_array:
        """Return the user-by-item matrix, with each pair's weight, or else a 1."""
        values = np.ones(len(self), np.float32) if self.weights is None else self.weights.copy()
        arrays = values, self.items.copy(), self.starts.copy()
        return scipy.sparse.csr_array(arrays, shape=(self.n_users, self.n_items))

    def where(self, keep: NDArray[np.bool_]) -> "Interactions":
        """Return the pairs that `keep` marks."""
        weights = None if self.weights is None else self.weights[keep]
        return replace(self, users=self.users[keep], items=self.items[keep], weights=weights)

    def union(self, other: "Interactions") -> "Interactions":
        """Return the pairs of both, in the shape of these."""
        users, items = np.append(self.users, other.users), np.append(self.items, other.items)
        return Interactions.from_pairs(users, items, self.n_users, self.n_items)

    def resized(self, n_users: int, n_items: int) -> "Interactions":
        """Return the same pairs among another number of users and items."""
        return Interactions(self.users, self.items, n_users, n_items)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        return _digest(self.users, self.items, [self.n_users, self.n_items])


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The pairs with label 1, and those with label 0."""

    positives: Interactions
    negatives: Interactions

    def __len__(self) -> int:
        return len(self.positives) + len(self.negatives)

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        return _digest(self.positives.fingerprint, self.negatives.fingerprint)


HeldOut = Interactions | LabelledRows


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Rows of (head, relation, tail). Item `i` is entity `i`."""

    triples: Ids
    n_entities: int
    n_relations: int

    def __post_init__(self) -> None:
        self.triples.flags.writeable = False

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        return _digest(self.triples, [self.n_entities, self.n_relations])


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a model or a loss may see."""

    interactions: Interactions
    graph: KnowledgeGraph | None = None
    negatives: Interactions | None = None
    """The label-0 training rows of labelled data. They never enter a graph."""
    ages: Ages | None = None
    """For each pair, from near 1 for the oldest to near 0 for the latest.

    Only a method that says that it uses order is given them.
    """

    def __post_init__(self) -> None:
        if len(self.interactions) == 0:
            raise InputError("the training data has no interactions, so its graph has no edges")

    @property
    def n_users(self) -> int:
        """The number of users, with those who have no pair."""
        return self.interactions.n_users

    @property
    def n_items(self) -> int:
        """The number of items, with those that have no pair."""
        return self.interactions.n_items

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        parts: list[ArrayLike | str] = [self.interactions.fingerprint]
        parts += [self.graph.fingerprint if self.graph else ""]
        parts += [self.negatives.fingerprint] if self.negatives else []
        parts += [] if self.ages is None else [self.ages.view(np.int32)]
        return _digest(*parts)

    def weighted(self, recency: float) -> "TrainingData":
        """Return the data with each pair weighted by `exp(-recency * age)`."""
        if not recency:
            return self
        if self.ages is None:
            raise InputError("this method uses the order of the pairs, and the data has none")
        weights = np.exp(-recency * self.ages.astype(float)).clip(min=_LEAST_WEIGHT)
        weights = (weights / weights.mean()).astype(np.float32)
        return replace(self, interactions=replace(self.interactions, weights=weights))

    def without_order(self) -> "TrainingData":
        """Return the data as a method that is blind to time gets it."""
        return replace(self, interactions=replace(self.interactions, weights=None), ages=None)


@dataclass(frozen=True, eq=False)
class SelectionData:
    """All that choosing an epoch or a setting may see."""

    train: TrainingData
    validation: HeldOut

    @property
    def task(self) -> Task:
        """The task that the kind of validation data stands for."""
        return "labelled" if isinstance(self.validation, LabelledRows) else "ranking"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        return _digest(self.train.fingerprint, self.validation.fingerprint)


@dataclass(frozen=True, eq=False)
class Split:
    """A dataset's parts. `test` may name more users and items than `selection` has."""

    selection: SelectionData
    test: HeldOut
    later: Interactions | None = None
    """The validation period's pairs, with those of new users and items, which cannot be scored."""
    final_knowledge: KnowledgeGraph | None = None
    """The knowledge graph numbered for `test`'s items, where those are more than `selection`'s."""
    final_ages: Ages | None = None
    """The ages of `all_training`'s pairs, if `selection` has ages."""

    @property
    def all_training(self) -> TrainingData:
        """What the tested model trains on. For ranking data that includes the validation pairs."""
        train, validation, test = self.selection.train, self.selection.validation, self.test
        if isinstance(validation, LabelledRows) or isinstance(test, LabelledRows):
            return train
        pairs = train.interactions.resized(test.n_users, test.n_items)
        graph = self.final_knowledge or train.graph
        return TrainingData(pairs.union(self.later or validation), graph, ages=self.final_ages)

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which stands for it in keys."""
        extras = [part.fingerprint for part in (self.later, self.final_knowledge) if part]
        ages = [] if self.final_ages is None else [self.final_ages.view(np.int32)]
        return _digest(self.selection.fingerprint, self.test.fingerprint, *extras, *ages)
