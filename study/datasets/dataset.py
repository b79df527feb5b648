"""A dataset as it was read, before any split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainables.data import Interactions, KnowledgeGraph


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    positives: Interactions
    """All of them or, where the dataset comes with a `test` split, the training ones."""
    user_ids: Sequence[str]
    item_ids: Sequence[str]
    test: Interactions | None = None
    negatives: Interactions | None = None
    """The label-0 rows of labelled data."""
    graph: KnowledgeGraph | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    synthetic: bool = False

    @property
    def tags(self) -> dict[str, Any]:
        """What every stored record says of its dataset."""
        return {"dataset": self.name, "synthetic": self.synthetic}

    def statistics(self) -> dict[str, int]:
        counts = {
            "users": len(self.user_ids),
            "items": len(self.item_ids),
            "interactions": len(self.positives) + len(self.test or ()),
        }
        if self.negatives is not None:
            counts["label-0 rows"] = len(self.negatives)
        if self.graph is not None:
            counts["entities"] = self.graph.n_entities
            counts["relations"] = self.graph.n_relations
            counts["triples"] = len(self.graph.triples)
        return counts
