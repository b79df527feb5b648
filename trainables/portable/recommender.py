"""Lists from a form, by number. `recommend` and a loaded export both make theirs here."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from trainables.portable.form import Form, Users
from trainables.portable.item_scores import ItemScores
from trainables.portable.ranking import NO_ITEM, Candidates, best_first, hide, shortlist
from trainables.portable.recency import ages_of


class Lists(NamedTuple):
    """A row of items for each user, best first, that ends in `NO_ITEM` if too few were left."""

    items: np.ndarray
    from_model: np.ndarray
    """False for a user of whom the model knows nothing, and who got the most popular items."""


@dataclass(frozen=True, eq=False)
class Recommender:
    """A form, with what it takes to turn its scores into lists."""

    form: Form
    trained: csr_array
    """A 1 for each training pair. Its last row is empty, and stands for any unknown user."""
    hidden: csr_array
    """The pairs never to recommend: those of `trained`, and the log's other rows."""
    priority: np.ndarray
    """A permutation of the items: of two equal scores, the higher priority wins."""

    def for_users(self, numbers: np.ndarray, top: int) -> Lists:
        """Return the best unseen items of users of the log."""
        seen = rows_of(self.trained, numbers)
        hidden = seen if self.hidden is self.trained else rows_of(self.hidden, numbers)
        return self._lists(Users(seen, numbers), hidden, top)

    def for_histories(self, places: csr_array, hidden: csr_array, top: int) -> Lists:
        """Return the best items that are not `hidden`, for users whom the model never saw.

        `places` holds their items as `in_order` gives them.
        """
        if not self._is_trained[places.indices].all():
            places = places.copy()
            places.data *= self._is_trained[places.indices]
            places.eliminate_zeros()
        ones = np.ones(places.nnz, np.float32)
        seen = csr_array((ones, places.indices, places.indptr), shape=places.shape)
        return self._lists(Users(seen, ages=ages_of(places)), hidden, top)

    def neighbours(self, items: np.ndarray, top: int) -> np.ndarray:
        """Return each item's nearest others, leaving out those to which it has no relation."""
        own = matrix_of(np.arange(len(items)), items, (len(items), len(self.priority)))
        if self._similarity is None:
            found = shortlist(hide(self._shared_users(own), own), top)
        else:
            unused = np.flatnonzero(~self._is_trained)  # what a model says of these is noise
            rows = np.repeat(np.arange(len(items)), len(unused))
            hidden = own + matrix_of(rows, np.tile(unused, len(items)), own.shape)
            found = self._similarity.candidates(Users(own), hidden, top)
        related = (found.scores > 0) & self._is_trained[items][found.rows]
        return self._best(Candidates(*(each[related] for each in found)), len(items), top)

    def _lists(self, users: Users, hidden: csr_array, top: int) -> Lists:
        known = np.diff(users.seen.indptr) > 0
        best = np.full((len(users), min(top, len(self.priority))), NO_ITEM)
        for form, chosen in [(self.form, known), (self._popularity, ~known)]:
            if chosen.all():
                best = self._best(form.candidates(users, hidden, top), len(users), top)
            elif chosen.any():
                found = form.candidates(users.where(chosen), hidden[chosen], top)
                best[chosen] = self._best(found, int(chosen.sum()), top)
        return Lists(best, known)

    def _best(self, found: Candidates, n_rows: int, top: int) -> np.ndarray:
        return best_first(found, n_rows, min(top, len(self.priority)), self.priority)

    def _shared_users(self, own: csr_array) -> np.ndarray:
        """Return the cosine of these items' columns of the training matrix with every other."""
        shared = (own @ self._by_item) @ self.trained
        scales = 1 / np.sqrt(self._popularity.values.clip(min=1))
        return (shared @ diags_array(scales)).astype(np.float32).toarray()

    @cached_property
    def _popularity(self) -> ItemScores:
        return ItemScores(np.bincount(self.trained.indices, minlength=len(self.priority)))

    @cached_property
    def _is_trained(self) -> np.ndarray:
        return self._popularity.values > 0

    @cached_property
    def _similarity(self) -> Form | None:
        return self.form.similarity()

    @cached_property
    def _by_item(self) -> csr_array:
        return self.trained.T.tocsr()


def rows_of(matrix: csr_array, rows: np.ndarray) -> csr_array:
    """Return `matrix[rows]`, without the overhead that would double the time of a single list."""
    if len(rows) != 1:
        return matrix[rows]
    start, end = matrix.indptr[rows[0] : rows[0] + 2]
    starts = np.array([0, end - start], matrix.indptr.dtype)
    arrays = matrix.data[start:end], matrix.indices[start:end], starts
    return csr_array(arrays, shape=(1, matrix.shape[1]))


def in_order(rows: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Return the matrix of these pairs, each with the place, from 1, where it first occurs."""
    codes, places = np.unique(rows * shape[1] + items, return_index=True)
    rows, items = np.divmod(codes, shape[1])
    return csr_array((places + 1, items, np.searchsorted(rows, np.arange(shape[0] + 1))), shape)


def matrix_of(rows: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Return the matrix with a 1 for each of these pairs, which are distinct."""
    pairs = rows.astype(np.int32), items.astype(np.int32)
    return csr_array((np.ones(len(items), np.float32), pairs), shape=shape)
