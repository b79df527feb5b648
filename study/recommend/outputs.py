"""Lists and vectors under the user's own ids, from a model that has seen every row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from study.datasets.dataset import Dataset
from trainables.data import Ids, Interactions, TrainingData
from trainables.encoders import DotProductModel, Model
from trainables.errors import InputError
from trainables.evaluation.top_lists import recommend
from trainables.host.device import CPU
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

MOST_LISTED = 500_000_000


def check_size(dataset: Dataset, users: Sequence[str], top: int) -> None:
    """Refuse lists that would be empty, or too large to hold."""
    if top < 1 or len(users) * min(top, len(dataset.item_ids)) > MOST_LISTED:
        raise InputError(
            f"--top must be at least 1, and all lists together at most {MOST_LISTED:,} items"
        )


def lists(
    model: Model, device: torch.device, dataset: Dataset, users: Sequence[str] | None, top: int
) -> pa.Table:
    """Return each user's best unseen items, by default for every user of the log.

    Users whom the model does not know get the most popular items.
    """
    logged = [*dataset.user_ids, *dataset.dropped_user_ids]
    users = logged if users is None else list(dict.fromkeys(users))
    numbers = pc.index_in(pa.array(users, pa.string()), pa.array(logged, pa.string()))
    numbers = numbers.fill_null(len(logged)).to_numpy().astype(np.int64)
    trained = dataset.everything.resized(len(logged) + 1, len(dataset.item_ids))
    seen = trained.union(dataset.dropped_pairs) if dataset.dropped_pairs else trained
    known = trained.user_degrees[numbers] > 0
    best = np.empty((len(users), min(top, seen.n_items)), np.int64)
    best[known] = recommend(model, seen, numbers[known], top, device)
    best[~known] = _popular_items(trained, seen, numbers[~known], top)
    rows, ranks = np.nonzero(~seen.contains(numbers[:, None], best))
    return pa.table(
        {
            "user": _texts(users, rows),
            "rank": ranks + 1,
            "item": _texts(dataset.item_ids, best[rows, ranks]),
            "source": _texts(["popular", "model"], known[rows]),
        }
    )


def _popular_items(trained: Interactions, seen: Interactions, users: Ids, top: int) -> Ids:
    trainer = Trainer(Method("Popularity"), TrainingData(trained), 0, Stage.FINAL, CPU)
    distinct, places = np.unique(users, return_inverse=True)
    return recommend(trainer.model, seen, distinct, top, CPU)[places]


def check_has_vectors(method: Method) -> None:
    """Refuse a method whose scores are no dot products."""
    if not issubclass(method.parts["encoder"].cls, DotProductModel):
        raise InputError(f"{method.name} has no embeddings; name another with --method")


@torch.no_grad()
def embeddings(model: DotProductModel, dataset: Dataset) -> pa.Table:
    """Return every user's and item's vector. A user's times an item's is their score."""
    vectors = torch.cat(model.eval().all_vectors()).cpu().numpy()
    rows = np.arange(len(vectors))
    columns = {
        "kind": _texts(["user", "item"], rows >= len(dataset.user_ids)),
        # A user and an item may have the same id, and a dictionary must hold it once.
        "id": pa.array([*dataset.user_ids, *dataset.item_ids], pa.string()).dictionary_encode(),
    }
    return pa.table(columns | {f"v{n}": column for n, column in enumerate(vectors.T)})


def _texts(ids: Sequence[str], numbers: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), pa.array(ids, pa.string()))
