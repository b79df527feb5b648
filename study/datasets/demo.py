"""Generated data, for trying the product. No method's assumptions went into it.

Items have genres, a maker and a skewed popularity. Users like a few genres and makers, and pick
items by popularity times liking. The knowledge graph states each item's genres and maker.
"""

import numpy as np

from study.datasets.dataset import Dataset
from trainables.data import Interactions, KnowledgeGraph

NAME = "demo"
_GENRES = 12


def generate(n_users: int = 500, n_items: int = 600, seed: int = 0) -> Dataset:
    """Draw a dataset with label-0 rows and a knowledge graph."""
    # NumPy keeps this older generator's stream fixed, so the demo is the same in every release.
    rng = np.random.RandomState(seed)
    n_makers = n_items // 8
    makers = rng.randint(n_makers, size=n_items)
    genres = np.stack([makers % _GENRES, rng.randint(_GENRES, size=n_items)], axis=1)
    popularity = rng.lognormal(0, 1, n_items)

    genre_taste = rng.dirichlet(np.full(_GENRES, 0.15), n_users)
    maker_taste = rng.lognormal(0, 1.2, (n_users, n_makers))
    liking = (genre_taste[:, genres] @ [0.7, 0.3] + 0.005) * maker_taste[:, makers]
    counts = rng.lognormal(3, 0.5, n_users).astype(int).clip(5, n_items // 4)
    positives = _draw(popularity * liking, counts, rng)

    unseen = np.ones((n_users, n_items))
    unseen[positives.users, positives.items] = 1e-30
    items = np.arange(n_items)
    tails = [n_items + genres[:, 0], n_items + genres[:, 1], n_items + _GENRES + makers]
    triples = [
        np.column_stack([items, np.full(n_items, relation), tail])
        for relation, tail in enumerate(tails)
    ]
    negatives = _draw(unseen, counts, rng)
    return Dataset(
        NAME,
        positives,
        [str(user) for user in range(n_users)],
        [str(item) for item in items],
        negatives=negatives,
        graph=KnowledgeGraph(np.concatenate(triples), n_items + _GENRES + n_makers, len(tails)),
        synthetic=True,
        dropped_pairs=negatives,
    )


def _draw(weights: np.ndarray, counts: np.ndarray, rng: np.random.RandomState) -> Interactions:
    """For each row, draw `counts` distinct columns in proportion to their weights."""
    places = (rng.exponential(size=weights.shape) / weights).argsort(1).argsort(1)
    users, items = np.nonzero(places < counts[:, None])
    return Interactions.from_pairs(users, items, *weights.shape)
