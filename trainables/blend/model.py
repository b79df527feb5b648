"""A model whose scores are a weighted sum of other methods' scores."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator
from torch import Tensor, nn

from trainables.data import TrainingData
from trainables.encoders import FittedModel, Model
from trainables.encoders.base import Scorer
from trainables.encoders.trend import with_trend
from trainables.host.device import CPU
from trainables.method import Method
from trainables.method.plugins import is_plugin
from trainables.portable import Form
from trainables.portable.mixture import Mixture, mix
from trainables.portable.trend import ItemFactors, apply_factors
from trainables.settings import Settings
from trainables.training.trainer import Stage, Trainer


class Member(Settings):
    """One built-in method of a blend."""

    encoder: str
    loss: str | None = None
    settings: dict[str, Any] = {}

    @classmethod
    def of(cls, method: Method) -> Self:
        """Describe a method by all the settings that decide its numbers."""
        return cls(encoder=method.encoder, loss=method.loss, settings=method.effective_settings())

    @property
    def method(self) -> Method:
        """The method that this describes."""
        return Method(self.encoder, self.loss, self.settings)

    @model_validator(mode="after")
    def _is_built_in(self) -> Self:
        if any(map(is_plugin, filter(None, [self.encoder, self.loss]))):
            raise ValueError("a blend's members must be built-in methods")
        if self.encoder.lower() == "blend":
            raise ValueError("a blend cannot be a member of another")
        return self


_USUAL_MEMBERS = (
    Member(encoder="ItemKNN", settings={"encoder.similarity": "cosine"}),
    Member(encoder="RP3beta"),
    Member(encoder="Popularity"),
)


class Blend(FittedModel):
    """A weighted sum of other methods' scores, with the weights chosen on validation data."""

    class Config(FittedModel.Config):
        members: tuple[Member, ...] = Field(_USUAL_MEMBERS, min_length=1)
        """Each with its encoder, any loss, and its settings. A study's other rows by default."""
        with_trend: bool = False
        """Choose `time.trend` and `time.trend_recency` together with the weights."""
        weights: tuple[NonNegativeFloat, ...] = ()
        """One for each member. The select stage chooses them; without it they are equal."""
        epochs: tuple[NonNegativeInt, ...] = ()
        """One for each member: those that its own select stage chose, or else its cap."""
        degree_power: float = Field(0, ge=-1, le=1)
        """An item's score is multiplied by this power of its degree. Chosen with the weights."""

        @model_validator(mode="after")
        def _covers_members(self) -> Self:
            if {len(self.weights), len(self.epochs)} - {0, len(self.methods)}:
                raise ValueError("weights and epochs need one number for each member")
            if self.weights and not any(self.weights):
                raise ValueError("at least one weight must be above 0")
            return self

        @property
        def methods(self) -> list[Method]:
            """The members, whatever their weights."""
            return [member.method for member in self.members]

        @property
        def used(self) -> list[tuple[Method, float, int]]:
            """The method, weight and epochs of each member whose weight is above 0."""
            methods = self.methods
            weights = self.weights or [1 / len(methods)] * len(methods)
            epochs = self.epochs or [each.settings().get("train.epochs", 0) for each in methods]
            return [each for each in zip(methods, weights, epochs, strict=True) if each[1]]

        @property
        def uses_order(self) -> bool:
            return self.with_trend or any(method.uses_order for method in self.methods)

    factors: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seen = data.interactions.matrix()
        self.members = nn.ModuleList(_untrained(method, data) for method, _, _ in config.used)
        self.weights = tuple(weight for _, weight, _ in config.used)
        factors = torch.from_numpy(degree_factors(data, config.degree_power))
        self.register_buffer("factors", factors, persistent=False)

    @classmethod
    def why_not_portable(cls, config: Config) -> str | None:
        for method in config.methods:
            if reason := method.why_not_portable():
                return f"it holds {method.name}, and {reason}"
        return None

    def fit(self, data: TrainingData, device: torch.device) -> None:
        seed = int(torch.randint(2**31, ()))
        for member, (method, _, epochs) in zip(self.members, self.config.used, strict=True):
            trainer = Trainer(method, data_for(method, data), seed, Stage.FINAL, device)
            trainer.train(epochs, lambda history: None)
            member.load_state_dict(trainer.ranker.cpu().state_dict())

    def scorer(self) -> Scorer:
        scorers = [on_host(member, self.factors.device) for member in self.members]
        factors = self.factors.cpu().numpy()

        def score(users: Tensor) -> Tensor:
            rows = users.cpu().numpy()
            scores = mix((each(rows) for each in scorers), self.weights, self.seen[rows])
            if self.config.degree_power:
                scores = apply_factors(scores, factors)
            return torch.from_numpy(scores).to(users.device)

        return score

    def portable(self, data: TrainingData) -> Form:
        members: Any = zip(self.members, self.config.used, strict=True)
        forms = tuple(each.portable(_weighted(method, data)) for each, (method, _, _) in members)
        mixture = Mixture(forms, self.weights)
        if not self.config.degree_power:
            return mixture
        return ItemFactors(mixture, self.factors.cpu().numpy())


def blend_of(methods: Sequence[Method], blend: Method) -> Method:
    """Return `blend` with these methods as its members."""
    members = [Member.of(method).model_dump() for method in methods]
    return blend.with_settings({"encoder.members": members})


def state_of_blend(models: Sequence[Model], weights: Sequence[float]) -> dict[str, Tensor]:
    """Return the `state_dict` of the fitted blend that has these trained members."""
    used = nn.ModuleList(model for model, weight in zip(models, weights, strict=True) if weight)
    return {"fitted": torch.tensor(True), **used.state_dict(prefix="members.")}


def degree_factors(data: TrainingData, power: float) -> np.ndarray:
    """Return this power of each item's degree, counted from 1 so that none is 0."""
    return ((data.interactions.item_degrees + 1.0) ** power).astype(np.float32)


def data_for(member: Method, data: TrainingData) -> TrainingData:
    """Return the data that a member would get as a row of its own."""
    return data if member.uses_order else data.without_order()


def on_host(model: Any, device: torch.device) -> Any:
    """Return the model's scorer as a function of NumPy arrays, wherever it computes."""
    device = device if model.uses_gpu else CPU
    score = model.to(device).scorer()
    return lambda users: score(torch.tensor(users, device=device)).float().numpy(force=True)


def _weighted(member: Method, data: TrainingData) -> TrainingData:
    return data_for(member, data).weighted(member.configs()["time"].recency)


def _untrained(member: Method, data: TrainingData) -> Model:
    configs, data = member.configs(), _weighted(member, data)
    return with_trend(member.parts["encoder"].cls(configs["encoder"], data), configs["time"], data)
