"""Each user's best items, by scoring the whole catalogue."""

import torch

from trainables import kernels
from trainables.data import Ids, Interactions
from trainables.encoders.base import Model
from trainables.errors import Diverged
from trainables.kernels.topk import top_k
from trainables.portable.ranking import tie_priority

_SCORES_AT_ONCE = 1 << 23


@torch.no_grad()
def recommend(model: Model, seen: Interactions, users: Ids, k: int, device: torch.device) -> Ids:
    """Return each user's k best items. Seen items come last, so only if too few are left."""
    model.eval()
    score = model.scorer()
    priority = torch.from_numpy(tie_priority(seen.n_items)).to(device)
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
