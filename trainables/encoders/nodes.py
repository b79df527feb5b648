"""A batch's distinct users and items, so that a model computes each of them once."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors, Vectors
from trainables.encoders.base import Model
from trainables.kernels.contrastive import info_nce
from trainables.kernels.rows import take


class BatchNodes:
    """The distinct users of a batch, then its distinct items, negatives included.

    On a GPU the repeats stay, with a count of 0, because dropping them would synchronise.
    """

    def __init__(self, model: Model, batch: Batch) -> None:
        self.batch, self.n_users = batch, model.n_users
        named = [ids for ids in (batch.items, batch.negatives, batch.more_items) if ids is not None]
        all_items = torch.cat([ids.flatten() for ids in named])
        self.users, user_places = kernels.distinct(batch.users, model.n_users)
        self.items, item_places = kernels.distinct(all_items, model.n_items)
        self.ids = self._as_nodes(self.users, self.items)
        """The users and then the items as nodes, in which item i is `n_users + i`."""
        self._places = torch.cat([user_places, item_places + len(self.users)])
        self._place_of_node = self.ids.new_zeros(model.n_users + model.n_items)
        self._place_of_node[self._as_nodes(batch.users, all_items)] = self._places

    def counts(self) -> Tensor:
        """Return how often the batch names each of `ids`."""
        return _counts(self._places, len(self.ids))

    def output(self, vectors: Tensor, **terms: Tensor) -> BatchVectors:
        """Return what `forward` owes the loss, from a vector for each of `ids`.

        Training adds each of `terms` to the loss, and records a curve under its name.
        """

        def embed(users: Tensor, items: Tensor) -> Vectors:
            places = self._place_of_node[self._as_nodes(users, items)]
            return Vectors(*take(vectors, places, [len(users), len(items)]))

        return replace(self.batch.look_up(embed), terms=terms)

    def contrast(self, first: Tensor, second: Tensor, tau: float, pairs: int = 2048) -> Tensor:
        """Return InfoNCE between two views of `ids`, on cosines at temperature `tau`.

        It is the mean over the batch's distinct users plus the mean over its distinct positives.
        Its cost grows with the square of their number, so a larger batch is taken `pairs` at a
        time, and the results are averaged.
        """
        sides = self.batch.users, self.batch.items + self.n_users
        runs = [self._place_of_node[run] for ids in sides for run in ids.split(pairs)]
        kept, places = zip(*(kernels.distinct(run, len(first)) for run in runs), strict=True)
        views = [take(view, torch.cat(kept), list(map(len, kept))) for view in (first, second)]
        shares = [len(run) / len(ids) for ids in sides for run in ids.split(pairs)]
        terms = [
            _info_nce(one, other, named, tau) * share
            for one, other, named, share in zip(*views, places, shares, strict=True)
        ]
        return torch.stack(terms).sum()

    def _as_nodes(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.cat([users, items + self.n_users])


def _counts(places: Tensor, length: int) -> Tensor:
    ones = torch.ones(len(places), device=places.device)
    return ones.new_zeros(length).index_add_(0, places, ones)


def _info_nce(first: Tensor, second: Tensor, places: Tensor, tau: float) -> Tensor:
    """Return InfoNCE over the rows of two views that `places` names, each counted once."""
    if kernels.on_host(places.device):
        return info_nce(first, second, tau)
    used = _counts(places, len(first)) > 0
    logits = F.normalize(first) @ F.normalize(second).T / tau
    losses = logits.masked_fill(~used, -math.inf).logsumexp(1) - logits.diagonal()
    return (losses * used).sum() / used.sum()
