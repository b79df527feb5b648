"""What a part expects to cost on a dataset, so that cells can be scheduled before they run."""

from dataclasses import astuple, dataclass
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
        """Count the users, items, pairs and knowledge graph of `data`."""
        knowledge = (data.graph.n_entities, len(data.graph.triples)) if data.graph else (0, 0)
        return cls(data.n_users, data.n_items, len(data.interactions), *knowledge)

    @property
    def nodes(self) -> int:
        """The users and the items together."""
        return self.users + self.items


@dataclass(frozen=True)
class Needs:
    """A rough estimate for one CPU core of 30 GFLOP/s. Adding two gives the cost of doing both."""

    seconds: float = 0
    """Paid once, to build and fit the part."""
    memory: float = 0
    """The peak, in bytes, beyond the interpreter and its libraries."""
    step_seconds: float = 0
    """Paid by each step, whatever its batch size. An epoch without a loss is one step."""
    pair_seconds: float = 0
    """Paid for each row of a batch."""
    scoring_seconds: float = 0
    """Paid each time that all items are ranked for all users."""

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def total_seconds(self, epochs: int = 0, steps: int = 0, pairs: int = 0) -> float:
        """Return the time to fit, then train and score `epochs` of `steps` over `pairs` rows."""
        epoch = steps * self.step_seconds + pairs * self.pair_seconds
        return self.seconds + epochs * epoch + max(epochs, 1) * self.scoring_seconds


def to_rank(sizes: Sizes, width: float = 0) -> Needs:
    """Return the cost of ranking every item for every user, by vectors of this width."""
    return Needs(
        memory=1e8 + 100 * sizes.pairs + 8 * sizes.nodes * width,
        scoring_seconds=sizes.users * sizes.items * (2e-9 + 7e-11 * width),
    )


def to_train_table(rows: int, width: int) -> Needs:
    """Return the cost of an embedding table, with its gradient, optimiser and best epoch's copy."""
    return Needs(
        memory=28 * rows * width,
        step_seconds=1e-3 + 3e-9 * rows * width,
        pair_seconds=2e-8 * width,
    )


def to_propagate(nodes: int, edges: int, width: int, layers: int) -> Needs:
    """Return the cost of a graph's propagation, forwards and backwards, at each step."""
    whole_products = max(0, 2 * layers - 1)  # the last layer is needed only at the batch's nodes
    return Needs(
        seconds=1e-6 * edges,
        memory=60 * edges + 8 * nodes * width * (layers + 1),
        step_seconds=2e-10 * edges * width * whole_products,
    )
