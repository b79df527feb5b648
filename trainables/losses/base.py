from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from trainables.batch import Batch
from trainables.data import TrainingData
from trainables.settings import Settings


class Loss(nn.Module, ABC):
    """Turns a model's answer to a batch into a number. Its parameters train with the model's."""

    class Config(Settings):
        pass

    revision: ClassVar[int] = 1
    """Raised whenever a change moves a built-in loss's numbers, so that its cells retrain."""
    ranges: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Where to search its settings, as in `{"margin": {"low": 0.1, "high": 2, "log": True}}`."""
    needs_vectors: ClassVar[bool] = True
    """If so, `output` is a `BatchVectors`; if not, it may be no more than `Scored`."""
    batch_kind: ClassVar[Literal["pairs", "labelled", "users"]] = "pairs"
    """Positive pairs; rows labelled 1 and 0, about half of each; or users against all items."""

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__()
        self.config = config

    @property
    def negatives(self) -> int:
        """How many sampled negatives each pair of a batch needs."""
        return 0

    @property
    def items_per_user(self) -> int:
        """How many positives each pair's user needs, the pair's own among them."""
        return 1

    @abstractmethod
    def forward(self, output: Any, batch: Batch) -> Tensor: ...
