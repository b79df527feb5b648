"""Groups of users by their activity, and of items by their popularity."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from trainables.metrics.lists import Mask, TopLists

GroupedBy = Literal["users", "items"]

GROUPED_BY: dict[str, GroupedBy] = {"user-groups": "users", "item-groups": "items"}
"""The kinds of figure that ask for groups."""

AXES: dict[GroupedBy, str] = {
    "users": "training items of a user",
    "items": "training users of an item",
}


@dataclass(frozen=True)
class Grouping:
    """Ranges of the number of training pairs. Every row and seed of a table uses the same."""

    by: GroupedBy
    bounds: tuple[int, ...]
    """The largest number in each group but the last."""
    sizes: tuple[int, ...]
    """The scored users, or the items, of each group, in the cell that set the bounds."""

    @classmethod
    def of(cls, by: GroupedBy, count: int, lists: TopLists) -> Self:
        """Cut users into groups of equal size, or items into groups with equal shares of pairs.

        Those with the same number of pairs stay together, so there may be fewer groups.
        """
        degrees = np.sort(lists.user_degrees[lists.users] if by == "users" else lists.item_degrees)
        weights = np.cumsum(degrees if by == "items" else np.ones(len(degrees)))
        cuts = np.searchsorted(weights, weights[-1] * np.arange(1, count) / count)
        bounds = np.unique(degrees[cuts])
        bounds = bounds[bounds < degrees[-1]]
        sizes = np.bincount(np.searchsorted(bounds, degrees))
        return cls(by, tuple(bounds.tolist()), tuple(sizes.tolist()))

    @property
    def labels(self) -> list[str]:
        """Each group's range, as tables and figures print it."""
        if not self.bounds:
            return ["all"]
        middle = [
            str(high) if high == low + 1 else f"{low + 1}\N{EN DASH}{high}"
            for low, high in pairwise(self.bounds)
        ]
        return [f"≤{self.bounds[0]}", *middle, f">{self.bounds[-1]}"]

    def masks(self, lists: TopLists) -> list[Mask]:
        """Return, for each group, which of the dataset's users or items belong to it."""
        degrees = lists.user_degrees if self.by == "users" else lists.item_degrees
        groups = np.searchsorted(self.bounds, degrees)
        return [groups == group for group in range(len(self.bounds) + 1)]
