"""One file a model. These are the names that a user's own model builds on."""

from trainables.encoders.base import DotProductModel, Encoder, Model, TrainableModel, VectorModel
from trainables.encoders.fitted import FittedModel, IterativeModel

__all__ = [
    "DotProductModel",
    "Encoder",
    "FittedModel",
    "IterativeModel",
    "Model",
    "TrainableModel",
    "VectorModel",
]
