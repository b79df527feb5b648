"""Ranks every item for every user, and finds where the held-out items stand."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from trainables.data import Ids, Interactions
from trainables.encoders.base import Model
from trainables.evaluation.top_lists import recommend
from trainables.metrics import MAX_RANK, STORED, Ranks, cutoff
from trainables.metrics.lists import LIST_LENGTH, NO_ITEM, TopLists
from trainables.robustness import truly_seen

REVISION = 1


@dataclass(frozen=True)
class Lists:
    """The top items of each user who has a held-out item."""

    seen: Interactions
    held_out: Interactions
    users: Ids
    best: Ids

    @classmethod
    def of(
        cls,
        model: Model,
        seen: Interactions,
        held_out: Interactions,
        device: torch.device,
        k: int = MAX_RANK,
    ) -> Self:
        """Score the whole catalogue, leave out the `seen` pairs, and keep each user's top k."""
        users, seen = np.flatnonzero(held_out.user_degrees), truly_seen(seen, held_out)
        return cls(seen, held_out, users, recommend(model, seen, users, k, device))

    def ranks(self) -> Ranks:
        """Return the place of each held-out item in its user's list."""
        pairs_per_user = self.held_out.user_degrees
        relevant = pairs_per_user[self.users]
        ranks = np.zeros(len(self.held_out), np.uint8)
        for rank, items in enumerate(self.best.T, start=1):
            ranks[np.repeat(items, relevant) == self.held_out.items] = rank
        return Ranks(ranks, pairs_per_user)

    def top_lists(self) -> TopLists:
        """Return the part of the lists that a cell stores."""
        seen, top = self.seen, self.best[:, :LIST_LENGTH]
        items = np.where(seen.contains(self.users[:, None], top), NO_ITEM, top).astype(np.int32)
        degrees, every_item = (seen.user_degrees, seen.item_degrees), np.ones(seen.n_items, bool)
        return TopLists(self.users, items, self.held_out, *degrees, every_item)

    def reach(self) -> dict[str, float]:
        """Return the share of items in anyone's top 20, and Recall@20 of head and tail items.

        The head is the fifth of the items with the most training users, and any that tie with it.
        """
        top, degrees = self.best[:, :20], self.seen.item_degrees
        listed = top[~self.seen.contains(self.users[:, None], top)]
        reach = {"coverage": len(np.unique(listed)) / self.seen.n_items}
        in_head = degrees >= np.quantile(degrees, 0.8, method="higher")
        for name, items in [("head_recall", in_head), ("tail_recall", ~in_head)]:
            part = self.held_out.where(items[self.held_out.items])
            relevant = part.user_degrees[self.users]
            if relevant.any():
                hits = part.contains(self.users[:, None], top).sum(1)
                reach[name] = float((hits[relevant > 0] / relevant[relevant > 0]).mean())
        return reach


def evaluate(
    model: Model,
    seen: Interactions,
    held_out: Interactions,
    device: torch.device,
    also: str | None = None,
) -> dict[str, float]:
    """Return the scores that are stored for each epoch, ranking no deeper than they need."""
    metrics = [*STORED["ranking"], *filter(None, [also])]
    lists = Lists.of(model, seen, held_out, device, max(map(cutoff, metrics)))
    return lists.ranks().scores(metrics)
