"""One file a model."""

from trainables.encoders.base import Encoder, Model, TrainableModel, VectorModel

__all__ = ["Encoder", "Model", "TrainableModel", "VectorModel"]
