"""One file a model. These are the names that a user's own model builds on."""

from trainables.encoders.base import DotProductModel, Encoder, Model, TrainableModel, VectorModel
from trainables.encoders.fitted import FittedModel, IterativeModel
from trainables.encoders.graph import Graph, GraphEncoder
from trainables.encoders.nodes import BatchNodes

__all__ = [
    "BatchNodes",
    "DotProductModel",
    "Encoder",
    "FittedModel",
    "Graph",
    "GraphEncoder",
    "IterativeModel",
    "Model",
    "TrainableModel",
    "VectorModel",
]
