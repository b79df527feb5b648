"""The pairwise ranking loss."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from trainables import kernels
from trainables.batch import Batch, BatchVectors, Scored
from trainables.kernels import shared_negatives
from trainables.losses.base import Loss


class BPR(Loss):
    """Bayesian personalised ranking (Rendle et al., 2009)."""

    class Config(Loss.Config):
        negatives: int = Field(1, ge=1, le=4096)
        """Negatives a pair. Above 1, that many pairs share them, which costs little."""

    ranges = {"negatives": {"choices": [1, 8, 32, 128]}}

    needs_vectors = False

    @property
    def negatives(self) -> int:
        return self.config.negatives

    def forward(self, output: Scored, batch: Batch) -> Tensor:
        if type(output) is BatchVectors and self.negatives > 1 and kernels.compiled(output.users):
            return shared_negatives.bpr(output.users, output.items, output.negatives)
        return F.softplus(output.negative_scores - output.positive_scores[:, None]).mean()
