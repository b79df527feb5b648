"""The softmax loss for the top K."""

from collections.abc import Callable

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.kernels.unit import unit
from trainables.losses.sampled import Groups, SoftmaxLoss

_USERS_AT_ONCE = 1024


class SoftmaxAtK(SoftmaxLoss):
    """Softmax, weighted by how surely a pair is in its user's top K (Yang et al., 2025).

    loss = mean of sigmoid((c(u,i) - q[u]) / weight_tau) * log sum_j exp((c(u,j) - c(u,i)) / tau)
    """

    class Config(SoftmaxLoss.Config):
        k: PositiveInt = 20
        """K: the length of the list that matters."""
        weight_tau: PositiveFloat = 1.0
        """The temperature of a pair's weight."""
        period: PositiveInt = 5
        """Each user's K-th largest cosine, q, is estimated again after this many epochs."""

    ranges = {"weight_tau": {"low": 0.5, "high": 3.0, "log": True}}
    quantiles: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.pairs = data.interactions
        self.register_buffer("quantiles", torch.zeros(data.n_users))

    def of_pairs(self, groups: Groups) -> Tensor:
        config, own = self.config, groups.positive_cosines
        weights = ((own - self.quantiles[groups.users]) / config.weight_tau).sigmoid()
        return weights * (self.log_partition(groups) - own / config.tau)

    def end_epoch(self, epochs_done: int, vectors: Callable[[], Vectors]) -> None:
        if epochs_done % self.config.period:
            return
        users, items = map(unit, vectors())
        for first in range(0, len(users), _USERS_AT_ONCE):
            rows = slice(first, min(first + _USERS_AT_ONCE, len(users)))
            self.quantiles[rows] = self._kth_cosines(rows, users[rows], items)

    def _kth_cosines(self, rows: slice, users: Tensor, items: Tensor) -> Tensor:
        """Return each user's K-th largest cosine among their own items and sampled ones."""
        pairs, device, k = self.pairs, users.device, min(self.config.k, self.config.samples)
        own = slice(pairs.starts[rows.start], pairs.starts[rows.stop])
        owners = torch.tensor(pairs.users[own] - rows.start, device=device)
        own_cosines = (users[owners] * items[torch.tensor(pairs.items[own], device=device)]).sum(1)
        drawn = torch.randint(len(items), (self.config.samples,), device=device)
        # Only a user's best k sampled cosines can matter. They join the user's own in one list.
        cosines = torch.cat([own_cosines, (users @ items[drawn].T).topk(k).values.flatten()])
        places = torch.arange(len(users), device=device)
        owners = torch.cat([owners, places.repeat_interleave(k)])
        cosines, order = cosines.sort(descending=True)
        owners, order = owners[order].sort(stable=True)
        return cosines[order][torch.searchsorted(owners, places) + k - 1]
