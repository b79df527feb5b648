from typing import Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn

from trainables.data import TrainingData
from trainables.encoders import GraphEncoder

_ALPHAS = [f"alpha{layer}" for layer in range(5)]


class LightGCN(GraphEncoder):
    """A weighted sum of propagated embeddings (He et al., 2020)."""

    class Config(GraphEncoder.Config):
        layers: int = Field(2, ge=0, le=16)
        """Propagation steps."""
        layer_weights: Literal["mean", "learned", "last", "fixed"] = "mean"
        """`learned` is pLightGCN, `last` sLightGCN; `fixed` is alpha0 to alpha4 over their sum."""
        normalise_weights: bool = False
        """Keep learned weights positive with a sum of 1, so they cannot outgrow a penalty."""
        alpha0: NonNegativeFloat = 1.0
        """The fixed weight of the table itself."""
        alpha1: NonNegativeFloat = 1.0
        """The fixed weight of layer 1."""
        alpha2: NonNegativeFloat = 1.0
        """The fixed weight of layer 2."""
        alpha3: NonNegativeFloat = 1.0
        """The fixed weight of layer 3."""
        alpha4: NonNegativeFloat = 1.0
        """The fixed weight of layer 4."""

        def start_weights(self) -> list[float]:
            """Return the layers' weights before they are scaled to sum to 1."""
            if self.layer_weights == "fixed":
                return [getattr(self, name) for name in _ALPHAS[: self.layers + 1]]
            earlier = 0.0 if self.layer_weights == "last" else 1.0
            return [earlier] * self.layers + [1.0]

        @model_validator(mode="after")
        def _weights_cover_layers(self) -> Self:
            if len(self.start_weights()) <= self.layers or not any(self.start_weights()):
                raise ValueError("fixed layer weights need at most 4 layers and an alpha above 0")
            return self

        def inert(self) -> set[str]:
            unused = _ALPHAS[self.layers + 1 :] if self.layer_weights == "fixed" else _ALPHAS
            return {*unused} if self.layer_weights == "learned" else {*unused, "normalise_weights"}

    ranges = {
        "layers": {"low": 1, "high": 4},
        "layer_weights": {"choices": ["mean", "learned", "fixed"]},
        "alpha0": {"low": 0.01, "high": 1.0},
        "alpha1": {"low": 0.01, "high": 1.0},
        "alpha2": {"low": 0.01, "high": 1.0},
        "alpha3": {"low": 0.01, "high": 1.0},
        "alpha4": {"low": 0.01, "high": 1.0},
    }

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        start = torch.tensor(config.start_weights())
        learned = config.layer_weights == "learned"
        self.alpha = nn.Parameter(start / start.sum(), requires_grad=learned)

    def weights(self) -> Tensor:
        """Return the weight of the table and of each layer."""
        if self.config.normalise_weights:
            return self.alpha.abs() / self.alpha.abs().sum()
        return self.alpha

    def encode(self, nodes: Tensor) -> Tensor:
        return self.graph.layer_sum(self.table, self.weights(), nodes)

    def describe(self) -> dict[str, Any]:
        return {"layer_weights": self.weights().tolist()}
