import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders import DotProductModel, IterativeModel
from trainables.kernels.partition import log_partition
from trainables.needs import Needs, Sizes, to_rank, to_train_table
from trainables.portable import DotProducts, Form
from trainables.portable.fold_in import Layers


class _Histories(NamedTuple):
    """Some users' items, end to end. `owners` is each item's place among those users."""

    items: Tensor
    owners: Tensor
    starts: Tensor


class MultVAE(IterativeModel, DotProductModel):
    """A variational autoencoder with a multinomial likelihood (Liang et al., 2018)."""

    class Config(DotProductModel.Config):
        hidden: int = Field(600, ge=0, le=4096)
        """The width of the encoder's and the decoder's hidden layer, or 0 for none."""
        dim: int = Field(200, ge=1, le=4096)
        """The width of the latent vector."""
        dropout: float = Field(0.5, ge=0, lt=1)
        """The share of a history that is hidden from the encoder."""
        kl_weight: NonNegativeFloat = 0.2
        """The cap on the weight of the KL divergence."""
        anneal_steps: PositiveInt = 200_000
        """Until it meets that cap, the weight is the steps taken over this."""
        users_a_step: PositiveInt = 500
        """The batch size."""
        least_steps: PositiveInt = 1
        """Batches are made smaller if an epoch would have fewer steps than this."""
        lr: PositiveFloat = 1e-3
        """Adam's learning rate."""
        falling_epochs: NonNegativeInt = 0
        """Hold the rate for half of these epochs, then lower it to zero; 0 keeps it constant."""
        beta1: float = Field(0.9, ge=0, lt=1)
        """Adam's decay rate for the mean gradient."""
        beta2: float = Field(0.999, ge=0, lt=1)
        """Adam's decay rate for the squared gradient."""
        sampled_items: NonNegativeInt = 0
        """Estimate a user's softmax from a random share of at most this many items; 0 takes all."""

        def batch_size(self, n_users: int) -> int:
            """Return how many users a step takes."""
            return min(self.users_a_step, math.ceil(n_users / self.least_steps))

        def inert(self) -> set[str]:
            added = ("least_steps", "falling_epochs", "beta1", "beta2", "sampled_items")
            fields = type(self).model_fields
            usual = {key for key in added if getattr(self, key) == fields[key].default}
            return super().inert() | usual

    ranges = {
        "hidden": {"choices": [0, 600]},
        "dim": {"low": 32, "high": 512, "log": True},
        "dropout": {"low": 0.2, "high": 0.8},
        "kl_weight": {"low": 0.02, "high": 1.0, "log": True},
        "lr": {"low": 1e-4, "high": 1e-2, "log": True},
    }
    steps: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seen = data.interactions.matrix()
        hidden, dim = config.hidden, config.dim
        self.first = nn.Parameter(torch.empty(self.n_items, hidden or 2 * dim))
        self.first_bias = nn.Parameter(torch.empty(hidden or 2 * dim))
        self.encoder = nn.Sequential(*[nn.Tanh(), nn.Linear(hidden, 2 * dim)] if hidden else [])
        self.decoder = nn.Sequential(*[nn.Linear(dim, hidden), nn.Tanh()] if hidden else [])
        self.last = nn.Linear(hidden or dim, self.n_items)
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.xavier_uniform_(parameter)
            else:
                nn.init.normal_(parameter, std=1e-3)
        self.register_buffer("steps", torch.tensor(0))
        betas = config.beta1, config.beta2
        self.optimisers = [torch.optim.Adam(self.parameters(), config.lr, betas, fused=True)]

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        width = config.hidden or config.dim
        tables = to_train_table(sizes.items, width + (config.hidden or 2 * config.dim))
        batch = config.batch_size(sizes.users)
        scored = min(config.sampled_items or sizes.items, sizes.items)
        decoding = sizes.users * scored * (4e-9 + 2e-10 * width)
        return to_rank(sizes, width) + Needs(
            memory=tables.memory + 16 * batch * scored,
            step_seconds=decoding + tables.step_seconds * sizes.users / batch,
        )

    def train_epoch(self) -> Tensor:
        (optimiser,), losses = self.optimisers, []
        batches = torch.randperm(self.n_users).split(self.config.batch_size(self.n_users))
        for users in batches:
            if falling_steps := self.config.falling_epochs * len(batches):
                share = min(1.0, max(0.0, 2 * (1 - int(self.steps) / falling_steps)))
                optimiser.param_groups[0]["lr"] = self.config.lr * share
            optimiser.zero_grad()
            loss = self.objective(users)
            loss.backward()
            optimiser.step()
            self.steps += 1
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def objective(self, users: Tensor) -> Tensor:
        """Return the mean over these users of the negative evidence lower bound."""
        histories = self._histories(users)
        mean, log_variance = self._posterior(histories)
        latent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        likelihood = self._log_likelihood(self.decoder(latent), histories)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
        beta = (self.steps / self.config.anneal_steps).clamp(max=self.config.kl_weight)
        return (beta * divergence - likelihood) / len(users)

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        """The decoder's last layer is a dot product, with its bias as one more coordinate."""
        mean, _ = self._posterior(self._histories(users))
        return Vectors(F.pad(self.decoder(mean), (0, 1), value=1), self._item_rows()[items])

    def _log_likelihood(self, decoded: Tensor, histories: _Histories) -> Tensor:
        """Return the sum over the users' items of their log chances under the softmax."""
        items, owners, starts = histories
        wanted = math.ceil(self.n_items / (self.config.sampled_items or self.n_items))
        shares = min(wanted, len(decoded))
        if shares == 1:
            return self.last(decoded).log_softmax(1)[owners, items].sum()
        queries, keys, counts = F.pad(decoded, (0, 1), value=1), self._item_rows(), starts.diff()
        own = (queries * F.embedding_bag(items, keys, starts[:-1], mode="sum")).sum(1)
        shuffled = keys.index_select(0, torch.randperm(self.n_items, device=keys.device))
        parts = zip(queries.tensor_split(shares), shuffled.tensor_split(shares), strict=True)
        estimates = torch.cat([log_partition(*part) for part in parts]) + math.log(shares)
        # A share may hold none of a user's items, whose logits could then grow without end. By
        # Jensen's inequality, those items alone give the log of the denominator at least this.
        least = own / counts.clamp(min=1) + counts.clamp(min=1).log()
        return (own - counts * estimates.maximum(least)).sum()

    def _item_rows(self) -> Tensor:
        return torch.cat([self.last.weight, self.last.bias[:, None]], dim=1)

    def portable(self, data: TrainingData) -> Form:
        """A new user's vector comes from the encoder and the decoder, as a known one's does."""

        def array(tensor: Tensor) -> np.ndarray:
            return tensor.detach().cpu().contiguous().numpy()

        dim, width = self.config.dim, self.last.in_features
        steps: list[tuple[str, np.ndarray | None]] = [("add", array(self.first_bias))]
        mean_only = ("multiply", np.eye(2 * dim, dim, dtype=np.float32))
        for layer in [*self.encoder, None, *self.decoder]:
            if isinstance(layer, nn.Linear):
                steps += [("multiply", array(layer.weight.T)), ("add", array(layer.bias))]
            else:
                steps.append(mean_only if layer is None else ("tanh", None))
        padded = np.eye(width + 1, dtype=np.float32)
        steps += [("multiply", padded[:-1]), ("add", padded[-1])]
        users, items = map(array, self.all_vectors())
        return DotProducts(users, items, Layers(array(self.first), tuple(steps)))

    def _posterior(self, histories: _Histories) -> tuple[Tensor, ...]:
        """Return the mean and the log variance of each user's latent vector."""
        items, owners, starts = histories
        inputs = starts.diff()[owners].to(self.first.dtype).rsqrt()
        inputs = F.dropout(inputs, self.config.dropout, self.training)
        sums = F.embedding_bag(
            items, self.first, starts[:-1], mode="sum", per_sample_weights=inputs
        )
        return self.encoder(sums + self.first_bias).chunk(2, dim=1)

    def _histories(self, users: Tensor) -> _Histories:
        rows = self.seen[users.cpu().numpy()]
        arrays = rows.indices, rows.tocoo().row, rows.indptr
        return _Histories(*(torch.tensor(ids, device=self.first.device).long() for ids in arrays))
