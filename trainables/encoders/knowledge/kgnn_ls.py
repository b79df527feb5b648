import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from trainables.batch import Batch
from trainables.data import TrainingData
from trainables.encoders.knowledge.kgcn import KGCN

_UNKNOWN = 0.5


class KGNNLS(KGCN):
    """KGCN whose edge weights must also recover a hidden label (Wang et al., 2019)."""

    class Config(KGCN.Config):
        smoothness: NonNegativeFloat = 0.1
        """The weight of the label-smoothness term; 0 gives KGCN."""

    ranges = {"smoothness": {"low": 0.01, "high": 5.0, "log": True}}

    codes: Tensor
    labels: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        parts = [(data.interactions, 1.0)]
        if data.negatives:
            parts.append((data.negatives, 0.0))
        codes = np.concatenate([rows.users * len(self.entities) + rows.items for rows, _ in parts])
        labels = torch.cat([torch.full((len(rows),), label) for rows, label in parts])
        order = codes.argsort()
        self.register_buffer("codes", torch.from_numpy(codes[order]), persistent=False)
        self.register_buffer("labels", labels[order], persistent=False)

    def _known_labels(self, users: Tensor, items: Tensor, level: Tensor) -> Tensor:
        """Return the training rows' labels, hiding the target wherever the tree returns to it."""
        codes = users[:, None] * len(self.entities) + level
        places = torch.searchsorted(self.codes, codes).clamp(max=len(self.codes) - 1)
        known = (self.codes[places] == codes) & (level != items[:, None])
        return torch.where(known, self.labels[places], _UNKNOWN)

    def own_loss(self, batch: Batch) -> Tensor:
        users, items, targets = batch.rows()
        levels, weights = self.weighted_tree(users, items)
        labels = known = [self._known_labels(users, items, level) for level in levels]
        while len(labels) > 1:
            labels = [
                torch.where(own == _UNKNOWN, (shares * below.view(shares.shape)).sum(2), own)
                for own, below, shares in zip(known, labels[1:], weights, strict=False)
            ]
        guesses = labels[0][:, 0]  # taken for a logit, as in the authors' code
        loss = F.binary_cross_entropy_with_logits(guesses, targets.to(guesses.dtype))
        return self.config.smoothness * loss
