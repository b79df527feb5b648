"""CL, WCL, PCL and RCL. With `c[b, j]` the cosine of the batch's user b and item j:

f      = softplus(c)^gamma * exp(c / tau)
neg[b] = sum of f[b, j] over j != b
top[b] = sum of the `positives` largest f[b, :]
loss   = mean over b of -log(f[b, b] / neg[b]) - lambda * log(top[b] / neg[b])
"""

from pydantic import Field, PositiveInt
from torch import Tensor

from trainables.batch import Batch, BatchVectors
from trainables.kernels.contrastive import Terms, contrastive_loss
from trainables.losses.base import Loss


class Contrastive(Loss):
    """The ranking-based contrastive loss over in-batch negatives (Tang et al., 2023)."""

    class Config(Loss.Config):
        tau: float = Field(0.2, ge=1e-3)
        """The temperature."""
        gamma: float = Field(3.0, ge=0, le=100)
        """The exponent of the weight on hard samples."""
        lambda_: float = Field(0.2, ge=0, alias="lambda")
        """The weight of the potential positives."""
        positives: PositiveInt = 2
        """How many of a row's most similar items count as potential positives."""

        def inert(self) -> set[str]:
            return set() if self.lambda_ else {"positives"}

    ranges = {
        "tau": {"low": 0.05, "high": 2.0, "log": True},
        # Above 0, so that a tuned WCL, PCL or RCL is still what its name says.
        "gamma": {"low": 0.25, "high": 5.0},
        "lambda": {"low": 0.05, "high": 1.5, "log": True},
        "positives": {"low": 1, "high": 10},
    }

    def forward(self, output: BatchVectors, batch: Batch) -> Tensor:
        config = self.config
        terms = Terms(config.tau, config.gamma, config.lambda_, config.positives)
        return contrastive_loss(output.users, output.items, terms, batch.block_size)

    over_blocks = forward
