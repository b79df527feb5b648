from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array, eye_array, hstack
from torch import Tensor, nn

from trainables.batch import Vectors
from trainables.data import TrainingData
from trainables.encoders import FittedModel, VectorModel
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, generator
from trainables.needs import Needs, Sizes, to_rank

_TINY = 1e-12
_CLUSTERING_ROUNDS = 20


class PER(FittedModel, VectorModel):
    """Frozen meta-path features, weighted for each group of users (after Yu et al., 2014).

    A re-implementation from the paper's description: no code was released.
    """

    class Config(KnowledgeConfig, VectorModel.Config):
        dim: PositiveInt = 20
        """The rank of each factorisation."""
        paths: int = Field(10, ge=1)
        """One meta-path for each of this many relations: those that link most items."""
        groups: int = Field(5, ge=1)
        """Groups of users, each with its own weights."""
        updates: PositiveInt = 100
        """Multiplicative updates for each factorisation."""

    ranges = {
        "paths": {"low": 3, "high": 15},
        "groups": {"choices": [1, 5, 10]},
    }

    needs_graph = True
    user_features: Tensor
    item_features: Tensor
    similarity: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.rng = generator()
        self.attributes = attribute_matrices(Triples.of(data, config), data.n_items, config.paths)
        self.theta = nn.Parameter(torch.ones(config.groups, len(self.attributes)))

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        width, entries = config.paths * config.dim, sizes.pairs + sizes.triples + 10 * sizes.nodes
        fitting = Needs(seconds=4e-9 * config.updates * width * entries)
        return to_rank(sizes, width) + fitting + Needs(step_seconds=1e-3, pair_seconds=2e-8 * width)

    def fit(self, data: TrainingData, device: torch.device) -> None:
        config, rng = self.config, self.rng
        liked = data.interactions.matrix().astype(float)
        roots = map(pathsim_root, self.attributes)
        factors = [
            factorise([liked, root, root.T], config.dim, config.updates, rng) for root in roots
        ]
        tastes, _ = factorise([liked], config.dim, config.updates, rng)
        for name, array in [
            ("user_features", np.stack([users for users, _ in factors], axis=1)),
            ("item_features", np.hstack([items for _, items in factors])),
            ("similarity", _similarity_to_groups(tastes, config.groups, rng)),
        ]:
            self.register_buffer(name, torch.from_numpy(array).float())

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        # A group's weights train on its own users, and every group has a say in a ranking.
        similarity = self.similarity[users]
        weights = (
            F.embedding(similarity.argmax(1), self.theta)
            if self.training
            else similarity @ self.theta
        )
        return Vectors(
            (weights[..., None] * self.user_features[users]).flatten(1), self.item_features[items]
        )


def attribute_matrices(triples: Triples, n_items: int, most: int) -> list[csr_array]:
    """Return items x attributes matrices, for the relations that link most items to another."""
    triples, found = triples.undirected(), []
    for relation in range(triples.n_relations):
        chosen = (triples.relations == relation) & (triples.heads < n_items)
        _, attributes, counts = np.unique(
            triples.tails[chosen], return_inverse=True, return_counts=True
        )
        items = triples.heads[chosen]
        if linked := len(np.unique(items[counts[attributes] > 1])):
            entries = np.ones(len(items)), (items, attributes)
            found.append((linked, csr_array(entries, shape=(n_items, len(counts)))))
    if not found:  # each item is then similar to itself alone
        return [eye_array(n_items, format="csr")]
    return [matrix for _, matrix in sorted(found, key=lambda pair: -pair[0])[:most]]


def pathsim_root(attributes: csr_array) -> csr_array:
    """Return a sparse F with F F' = PathSim, which is nearly dense for a relation like genre.

    PathSim is (X X')[i, j] * 2 / (n_i + n_j), and that second factor has a low rank.
    """
    counts, kind = np.unique(attributes.sum(1).clip(min=1), return_inverse=True)
    values, vectors = np.linalg.eigh(2 / np.add.outer(counts, counts))
    kept = values > 1e-9 * values[-1]
    scales = (vectors[:, kept] * np.sqrt(values[kept]))[kind]
    return hstack([attributes * scale[:, None] for scale in scales.T], format="csr")


def factorise(
    chain: Sequence[csr_array], rank: int, updates: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return non-negative U, V with U V' near the product of `chain`, which is never formed."""
    left, right = rng.random((chain[0].shape[0], rank)), rng.random((chain[-1].shape[1], rank))
    for _ in range(updates):
        target = reduce(lambda product, matrix: matrix @ product, reversed(chain), right)
        left *= target.clip(min=0) / (left @ (right.T @ right) + _TINY)
        target = reduce(lambda product, matrix: matrix.T @ product, chain, left)
        right *= target.clip(min=0) / (right @ (left.T @ left) + _TINY)
    return left, right


def _similarity_to_groups(tastes: np.ndarray, groups: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster the users by cosine k-means, and return each one's cosine with each centroid."""

    def unit(rows: np.ndarray) -> np.ndarray:
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY)

    tastes, members = unit(tastes), rng.integers(groups, size=len(tastes))
    for _ in range(_CLUSTERING_ROUNDS):
        similarity = tastes @ unit(np.eye(groups)[members].T @ tastes).T
        members = similarity.argmax(1)
    return similarity
