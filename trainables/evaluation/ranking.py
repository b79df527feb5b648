"""Recall@K and NDCG@K, ranking every item for every user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from trainables import kernels
from trainables.data import Ids, Interactions
from trainables.encoders.base import Model
from trainables.errors import Diverged
from trainables.kernels.topk import top_k

REVISION = 1
CUTOFFS = (5, 10, 20, 50)
METRICS = tuple(f"{name}_at_{k}" for k in CUTOFFS for name in ("recall", "ndcg"))

_SCORES_AT_ONCE = 1 << 23


@torch.no_grad()
def recommend(model: Model, seen: Interactions, users: Ids, k: int, device: torch.device) -> Ids:
    """Each user's k best items. Seen ones come last, so only if there are too few others."""
    model.eval()
    score = model.scorer()
    # Ids often follow popularity, so ties broken by id would flatter a constant model.
    priority = torch.from_numpy(np.random.default_rng(0).permutation(seen.n_items)).to(device)
    masked = seen.matrix()[users]
    chosen, rows, items = (
        torch.tensor(ids, device=device).long() for ids in (users, *masked.tocoo().coords)
    )
    found = torch.empty(len(users), min(k, seen.n_items), dtype=torch.int64, device=device)
    at_once = _SCORES_AT_ONCE * (torch.get_num_threads() if kernels.on_host(device) else 16)
    size = max(1, min(at_once, 16 * _SCORES_AT_ONCE) // seen.n_items)
    for first in range(0, len(users), size):
        block = slice(first, min(first + size, len(users)))
        entries = slice(masked.indptr[block.start], masked.indptr[block.stop])
        scores = score(chosen[block]).contiguous()
        scores.view(-1).index_fill_(
            0, (rows[entries] - first) * seen.n_items + items[entries], -torch.inf
        )
        found[block] = top_k(scores, found.shape[1], priority)
    best = found.cpu().numpy()
    if (best < 0).any():
        raise Diverged("the model's scores hold NaN")
    return best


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
