"""Recall@K and NDCG@K, ranking every item for every user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from trainables.data import Ids, Interactions
from trainables.encoders.base import Model
from trainables.evaluation.top_lists import recommend

REVISION = 1
CUTOFFS = (5, 10, 20, 50)
METRICS = tuple(f"{name}_at_{k}" for k in CUTOFFS for name in ("recall", "ndcg"))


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
        k: int,
    ) -> Self:
        users = np.flatnonzero(held_out.user_degrees)
        return cls(seen, held_out, users, recommend(model, seen, users, k, device))

    def metrics(self, cutoffs: tuple[int, ...] = CUTOFFS) -> dict[str, float]:
        relevant = self.held_out.user_degrees[self.users]
        hits = self.held_out.contains(self.users[:, None], self.best)
        discounts = 1 / np.log2(np.arange(2, self.best.shape[1] + 2))
        metrics = {}
        for k in cutoffs:
            ideal = discounts.cumsum()[np.minimum(relevant, k) - 1]
            metrics[f"recall_at_{k}"] = float((hits[:, :k].sum(1) / relevant).mean())
            metrics[f"ndcg_at_{k}"] = float(((hits[:, :k] * discounts[:k]).sum(1) / ideal).mean())
        return metrics

    def reach(self) -> dict[str, float]:
        """The share of items in anyone's top 20, and Recall@20 of head and of tail items.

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
    model: Model, seen: Interactions, held_out: Interactions, device: torch.device
) -> dict[str, float]:
    return Lists.of(model, seen, held_out, device, max(CUTOFFS)).metrics()
