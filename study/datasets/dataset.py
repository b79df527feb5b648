"""A dataset as it was read, before any split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trainables.data import Interactions, KnowledgeGraph
from trainables.errors import InputError
from trainables.storage.files import content_key

ValidationCut = Literal["latest", "random", "fixed"]
"""Each user's latest training pairs, random ones, or the part that came with the dataset."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Interactions under their own ids, with any parts that come with them."""

    name: str
    positives: Interactions
    """All of them or, where the dataset comes with a `test` split, the training ones."""
    user_ids: Sequence[str]
    item_ids: Sequence[str]
    test: Interactions | None = None
    negatives: Interactions | None = None
    """The label-0 rows of labelled data."""
    graph: KnowledgeGraph | None = None
    """The knowledge graph, numbered for all items."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    synthetic: bool = False
    validation: Interactions | None = None
    """Those of `positives` that choose the epoch, if they are not drawn at random."""
    split: str = "user"
    """How the parts come about: `user`, `time`, `last`, `latest` or `given`."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The name of each role's column."""
    format: Mapping[str, str] = field(default_factory=dict)
    """How the log was read, such as its encoding and separator."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The keys of its TOML that say how values are read, which hold for new users' rows too."""
    notes: Sequence[str] = ()
    """What the user should hear whenever it is loaded, such as the files that were not used."""
    files: Sequence[Path] = ()
    location: str = ""
    """What `--datasets` calls it from its own folder, if that is not its name."""
    dropped_user_ids: Sequence[str] = ()
    """Numbered after `user_ids`."""
    dropped_pairs: Interactions | None = None
    """In the log, though no model trains on them, and so not to be recommended."""
    knowledge_before_test: KnowledgeGraph | None = None
    """The same graph, numbered as if the items that only `test` names were no items."""
    order: np.ndarray | None = None
    """For each of `positives`, a number that rises along its user's history. In no fingerprint."""
    test_order: np.ndarray | None = None
    """The same for `test`, which only a model that is refitted on everything may use."""
    times: NDArray[np.float64] | None = None
    """For each of `positives`, when it first happened. In no fingerprint."""

    @property
    def default_validation(self) -> ValidationCut:
        """The way to cut the validation part that resembles how the test part was cut."""
        if self.validation is not None:
            return "fixed"
        return "latest" if self.order is not None and self.test is not None else "random"

    @cached_property
    def everything(self) -> Interactions:
        """The pairs of all parts."""
        pairs = self.positives.resized(len(self.user_ids), len(self.item_ids))
        return pairs.union(self.test) if self.test else pairs

    @cached_property
    def key(self) -> str:
        """A hash of the pairs and the knowledge graph, whatever the files' format."""
        parts = self.positives, self.validation, self.test, self.negatives, self.graph
        return content_key([part.fingerprint if part else None for part in parts])

    @property
    def tags(self) -> dict[str, Any]:
        """What every stored record says of its dataset."""
        return {"dataset": self.name, "synthetic": self.synthetic}

    def require_graph(self, method: str) -> None:
        """Refuse a method that needs a knowledge graph, if there is none."""
        if self.graph is None:
            raise InputError(f"{method} needs a knowledge graph, and {self.name} has none")

    def statistics(self) -> dict[str, int]:
        """Count the users, items, interactions and the knowledge graph's parts."""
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
