import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders import DotProductModel, IterativeModel
from trainables.kernels.least_squares import pair_scores, solve_rows
from trainables.needs import Needs, Sizes, to_rank


class IALS(IterativeModel, DotProductModel):
    """Matrix factorisation by alternating least squares over all pairs (Rendle et al., 2022)."""

    class Config(DotProductModel.Config):
        dim: int = Field(128, ge=1, le=4096)
        """The width of the vectors."""
        unseen_weight: PositiveFloat = 0.03
        """a0: the weight that pulls every score towards 0."""
        ridge: PositiveFloat = 0.004
        """lambda: a vector's penalty is this times (its degree + a0 * the other side's size)."""
        solver_steps: PositiveInt = 3
        """Conjugate-gradient steps for each vector in a sweep, from where the last one left it."""

    ranges = {
        "dim": {"choices": [32, 64, 128, 256]},
        "unseen_weight": {"low": 0.003, "high": 1.0, "log": True},
        "ridge": {"low": 3e-4, "high": 0.1, "log": True},
    }
    uses_gpu = False
    users: Tensor
    items: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.pairs = pairs = data.interactions
        self.by_user, self.by_item = pairs.matrix(), pairs.matrix().T.tocsr()
        self.user_ridges, self.item_ridges = (
            config.ridge * (torch.tensor(degrees).float() + config.unseen_weight * others)
            for degrees, others in [
                (pairs.user_degrees, pairs.n_items),
                (pairs.item_degrees, pairs.n_users),
            ]
        )
        for name, rows in [("users", pairs.n_users), ("items", pairs.n_items)]:
            self.register_buffer(name, torch.randn(rows, config.dim) * 0.1 / config.dim**0.5)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        passes = 2 * sizes.pairs * (config.solver_steps + 2)
        return to_rank(sizes, config.dim) + Needs(
            memory=24 * sizes.nodes * config.dim,
            step_seconds=config.dim * (5e-10 * passes + 3e-10 * sizes.nodes * config.dim),
        )

    def train_epoch(self) -> Tensor:
        weight, steps = self.config.unseen_weight, self.config.solver_steps
        users = solve_rows(self.by_user, self.users, self.items, weight, self.user_ridges, steps)
        items = solve_rows(self.by_item, self.items, users, weight, self.item_ridges, steps)
        self.users, self.items = users, items
        return self.objective() / len(self.pairs)

    def objective(self) -> Tensor:
        """Return the weighted squared error and the penalty, which each sweep lowers."""
        users, items = self.users, self.items
        scores = pair_scores(self.pairs.users, self.pairs.items, users.numpy(), items.numpy())
        seen = (torch.from_numpy(scores) - 1).square().sum()
        everything = ((users.T @ users) * (items.T @ items)).sum()
        penalty = self.user_ridges @ users.square() + self.item_ridges @ items.square()
        return seen + self.config.unseen_weight * everything + penalty.sum()

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return Vectors(self.users[users], self.items[items])
