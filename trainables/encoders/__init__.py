"""One file a model."""

from trainables.encoders.base import Encoder, Model, TrainableModel

__all__ = ["Encoder", "Model", "TrainableModel"]
