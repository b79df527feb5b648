"""The pointwise loss of click prediction."""

import torch.nn.functional as F
from torch import Tensor

from trainables.batch import Batch, Scored
from trainables.losses.base import Loss


class CrossEntropy(Loss):
    """Binary cross-entropy on the score, over rows labelled 1 and 0."""

    needs_vectors = False
    batch_kind = "labelled"

    def forward(self, output: Scored, batch: Batch) -> Tensor:
        scores, (_, _, labels) = output.positive_scores, batch.rows()
        return F.binary_cross_entropy_with_logits(scores, labels.to(scores.dtype))
