"""Serves a model that `export` wrote. It needs only NumPy and SciPy."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from trainables.portable.folder import ExportError, read_export
from trainables.portable.ranking import NO_ITEM
from trainables.portable.recommender import Recommender, in_order

__all__ = ["ExportError", "ExportedModel", "load_model"]

Id: TypeAlias = str | int
"""An id as the log spells it. A whole number stands for its digits."""


class ExportedModel:
    """Gives the lists of the `recommend` command, best first. Threads may share one."""

    def __init__(self, manifest: dict[str, Any], recommender: Recommender) -> None:
        self.about: dict[str, Any] = manifest["about"]
        """The method, its settings and the dataset's name."""
        self.user_ids: list[str] = manifest["user_ids"]
        self.item_ids: list[str] = manifest["item_ids"]
        self._users = {user: n for n, user in enumerate(self.user_ids)}
        self._items = {item: n for n, item in enumerate(self.item_ids)}
        self._recommender = recommender

    def recommend(self, user: Id, top: int = 20) -> list[str]:
        """Return a user's best unseen items. One who was not in the log gets the most popular."""
        number = self._users.get(_text(user), len(self._users))
        return self._ids(self._recommender.for_users(np.array([number]), _checked(top)).items)

    def recommend_for(self, items: Iterable[Id], top: int = 20) -> list[str]:
        """Return the best other items for a new user who has these, oldest first.

        Unknown items are ignored. If none is left, the list holds the most popular ones.
        """
        texts = map(_text, [items] if isinstance(items, str | Integral) else items)
        numbers = np.array([self._items[text] for text in texts if text in self._items], np.int64)
        history = in_order(np.zeros_like(numbers), numbers, (1, len(self._items)))
        return self._ids(self._recommender.for_histories(history, history, _checked(top)).items)

    def similar(self, item: Id, top: int = 20) -> list[str]:
        """Return an item's nearest others. An unknown item has none."""
        number, top = self._items.get(_text(item)), _checked(top)
        if number is None:
            return []
        return self._ids(self._recommender.neighbours(np.array([number]), top))

    def _ids(self, lists: np.ndarray) -> list[str]:
        return [self.item_ids[item] for item in lists[0].tolist() if item != NO_ITEM]


def load_model(folder: str | os.PathLike[str]) -> ExportedModel:
    """Load the folder that `export` wrote. A damaged or newer one raises `ExportError`."""
    return ExportedModel(*read_export(Path(folder).expanduser()))


def _text(given: Id) -> str:
    if isinstance(given, float | np.floating) and given % 1 == 0:  # as pandas has it by a gap
        return str(int(given))
    if not isinstance(given, str | Integral):
        raise TypeError(f"an id is text or a whole number, not {given!r}")
    return str(given)


def _checked(top: int) -> int:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be a whole number of at least 1, not {top!r}")
    return int(top)
