"""What a part expects to cost on a dataset, so that cells can be scheduled before they run."""

from dataclasses import dataclass
from typing import Self

from trainables.data import TrainingData


@dataclass(frozen=True)
class Sizes:
    """The counts of the training data that time and memory depend on."""

    users: int
    items: int
    pairs: int
    entities: int = 0
    triples: int = 0

    @classmethod
    def of(cls, data: TrainingData) -> Self:
        graph = (data.graph.n_entities, len(data.graph.triples)) if data.graph else (0, 0)
        return cls(data.n_users, data.n_items, len(data.interactions), *graph)


@dataclass(frozen=True)
class Needs:
    """A rough estimate for one CPU core. Adding two gives the cost of doing both."""

    seconds: float = 0
    memory: float = 0
    """In bytes, beyond the interpreter and its libraries."""

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(self.seconds + other.seconds, self.memory + other.memory)
