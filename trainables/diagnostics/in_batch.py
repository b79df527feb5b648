"""What a batch looks like to a user: where their own item ranks, and what ranks first."""

from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from trainables.data import Interactions, TrainingData
from trainables.encoders.base import VectorModel
from trainables.settings import TrainSettings
from trainables.training.sampling import Sampler

_BATCHES = 16
_PLACES = 10
_ROWS = 2048
_RANK_STEPS = 24


@torch.no_grad()
def measure_batches(
    model: VectorModel,
    data: TrainingData,
    held_out: Interactions,
    settings: TrainSettings,
    device: torch.device,
) -> dict[str, Any]:
    """Rank the items of a few training batches by cosine, as the loss does, and return shares.

    `own_within[i]`: the row's own item is among the first `ranks[i]`.
    `held_out[p]`: the item in place p + 1 is one of the user's held-out items, among rows
    where it is not one of their training items. `chance`: the same for a random place.
    """
    model.eval()
    train = data.interactions
    size = min(settings.batch_size, _ROWS, len(train))
    sampler = Sampler(data, settings.model_copy(update={"batch_size": size}))
    rng = np.random.default_rng(0)
    own_ranks, users, picks = [], [], []
    for batch in islice(sampler.epoch(rng, device), min(_BATCHES, max(1, sampler.steps - 1))):
        vectors = model.embed(batch.users, batch.items)
        cosines = F.normalize(vectors.users) @ F.normalize(vectors.items).T
        own_ranks.append(((cosines > cosines.diagonal()[:, None]).sum(1) + 1).cpu().numpy())
        top = batch.items[cosines.topk(min(_PLACES, len(cosines))).indices].cpu().numpy()
        picks.append(np.stack([top, rng.choice(batch.items.cpu().numpy(), top.shape)]))
        users.append(batch.users.cpu().numpy())
    rows, items = np.concatenate(users)[:, None], np.concatenate(picks, axis=1)
    found = held_out.contains(rows, items).sum(1)
    unseen = (~train.contains(rows, items)).sum(1).clip(min=1)
    ranks = np.unique(np.geomspace(1, size, _RANK_STEPS).round().astype(int))
    return {
        "ranks": ranks.tolist(),
        "own_within": (np.concatenate(own_ranks)[:, None] <= ranks).mean(0).tolist(),
        "held_out": (found[0] / unseen[0]).tolist(),
        "chance": float(found[1].sum() / unseen[1].sum()),
    }
