"""Recall@K and NDCG@K, ranking every item for every user."""

import numpy as np
import torch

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
    seen_starts, seen_items = torch.tensor(seen.starts), torch.tensor(seen.items)
    best = np.empty((len(users), min(k, seen.n_items)), np.int64)
    size = max(1, _SCORES_AT_ONCE // seen.n_items)
    for first in range(0, len(users), size):
        block = torch.tensor(users[first : first + size])
        counts = seen_starts[block + 1] - seen_starts[block]
        rows = torch.repeat_interleave(counts)
        entries = torch.arange(len(rows)) + (seen_starts[block + 1] - counts.cumsum(0))[rows]
        scores = score(block.to(device)).contiguous()
        scores[rows.to(device), seen_items[entries].to(device)] = -torch.inf
        best[first : first + size] = top_k(scores, best.shape[1], priority).cpu().numpy()
    if (best < 0).any():
        raise Diverged("the model's scores hold NaN")
    return best


def evaluate(
    model: Model,
    seen: Interactions,
    held_out: Interactions,
    device: torch.device,
    cutoffs: tuple[int, ...] = CUTOFFS,
) -> dict[str, float]:
    """Means over the users who have a held-out item."""
    users = np.flatnonzero(held_out.user_degrees)
    relevant = held_out.user_degrees[users]
    best = recommend(model, seen, users, max(cutoffs), device)
    hits = held_out.contains(users[:, None], best)
    discounts = 1 / np.log2(np.arange(2, best.shape[1] + 2))
    metrics = {}
    for k in cutoffs:
        ideal = discounts.cumsum()[np.minimum(relevant, k) - 1]
        metrics[f"recall_at_{k}"] = float((hits[:, :k].sum(1) / relevant).mean())
        metrics[f"ndcg_at_{k}"] = float(((hits[:, :k] * discounts[:k]).sum(1) / ideal).mean())
    return metrics
