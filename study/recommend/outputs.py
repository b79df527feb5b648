"""Lists and vectors under the user's own ids, from a model that has seen every row."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from study.datasets.dataset import Dataset
from study.recommend.histories import Histories
from trainables.encoders import DotProductModel
from trainables.encoders.base import Scorer
from trainables.encoders.exporting import checked_form
from trainables.errors import Diverged, InputError
from trainables.kernels.ordered import same_product
from trainables.kernels.threads import one_blas_thread
from trainables.method import Method
from trainables.portable import Form, Users
from trainables.portable.graph_filter import using_product
from trainables.portable.ranking import NO_ITEM, tie_priority
from trainables.portable.recommender import Lists, Recommender, matrix_of
from trainables.training.trainer import Trainer

T = TypeVar("T")

_SCORES_AT_ONCE = 1 << 23
MOST_LISTED = 500_000_000


def check_size(dataset: Dataset, users: Sequence[str], top: int) -> None:
    """Refuse lists that would be empty, or too large to hold."""
    if top < 1 or len(users) * min(top, len(dataset.item_ids)) > MOST_LISTED:
        raise InputError(
            f"--top must be at least 1, and all lists together at most {MOST_LISTED:,} items"
        )


def check_portable(method: Method, otherwise: str) -> None:
    """Refuse a method that has no portable form, and say why."""
    if reason := method.why_not_portable():
        raise InputError(f"{method.name} {otherwise}: {reason}; name another with --method")


def logged_users(dataset: Dataset) -> list[str]:
    """Return the ids of the model's users, and then of those whose rows were all dropped."""
    return [*dataset.user_ids, *dataset.dropped_user_ids]


@dataclass(frozen=True)
class _OwnScorer(Form):
    """Stands in for the form of a model that has none. It knows only the log's users."""

    score: Scorer
    device: torch.device

    @torch.no_grad()
    def scores(self, users: Users) -> np.ndarray:
        scores = self.score(torch.tensor(users.numbers, device=self.device))
        return scores.float().contiguous().cpu().numpy()


@torch.no_grad()
def recommender(trainer: Trainer, dataset: Dataset) -> Recommender:
    """Return what makes the lists of a model that has trained on all of `dataset`."""
    model, n_items = trainer.ranker.eval(), len(dataset.item_ids)
    if trainer.model.why_not_portable(trainer.model.config):
        form: Form = _OwnScorer(model.scorer(), trainer.device)
    else:
        form = checked_form(model, trainer.data, trainer.device)
    pairs, shape = dataset.everything, (len(logged_users(dataset)) + 1, n_items)
    hidden = trained = matrix_of(pairs.users, pairs.items, shape)
    if dropped := dataset.dropped_pairs:
        hidden = trained + matrix_of(dropped.users, dropped.items, shape)
    return Recommender(form, trained, hidden, tie_priority(n_items))


def lists(model: Recommender, dataset: Dataset, users: Sequence[str], top: int) -> pa.Table:
    """Return each user's best unseen items. Unknown users get the most popular ones."""
    logged, users = logged_users(dataset), list(dict.fromkeys(users))
    numbers = pc.index_in(pa.array(users, pa.string()), pa.array(logged, pa.string()))
    numbers = numbers.fill_null(len(logged)).to_numpy().astype(np.int64)
    blocks = _in_blocks(model, len(users), lambda part: model.for_users(numbers[part], top))
    return _table_of(blocks, users, dataset)


def lists_for(model: Recommender, dataset: Dataset, histories: Histories, top: int) -> pa.Table:
    """Return the best items for users whom the model never saw, without their own."""
    liked, hidden = histories.liked, histories.named + model.hidden[histories.in_log]
    blocks = _in_blocks(
        model,
        len(histories.users),
        lambda part: model.for_histories(liked[part], hidden[part], top),
    )
    return _table_of(blocks, histories.users, dataset)


def neighbours(model: Recommender, dataset: Dataset, top: int) -> pa.Table:
    """Return each item's nearest others."""
    items = np.arange(len(dataset.item_ids))
    best = np.vstack(_in_blocks(model, len(items), lambda part: model.neighbours(items[part], top)))
    rows, ranks = np.nonzero(best != NO_ITEM)
    return pa.table(
        {
            "item": _texts(dataset.item_ids, rows),
            "rank": ranks + 1,
            "similar": _texts(dataset.item_ids, best[rows, ranks]),
        }
    )


def _in_blocks(model: Recommender, rows: int, work: Callable[[slice], T]) -> list[T]:
    """Do `work` on blocks of rows whose scores fit in memory, in as many threads as torch has."""
    size = max(1, _SCORES_AT_ONCE // len(model.priority))
    size -= size % 32 if size > 32 else 0  # a graph filter takes 32 users at a time
    parts = [slice(first, first + size) for first in range(0, max(rows, 1), size)]
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        if isinstance(model.form, _OwnScorer):  # a plug-in's code need not be safe in threads
            return list(map(work, parts))
        with one_blas_thread(), using_product(same_product), pool:
            return list(pool.map(work, parts))
    except FloatingPointError as error:
        raise Diverged(str(error)) from error


def _table_of(blocks: list[Lists], users: Sequence[str], dataset: Dataset) -> pa.Table:
    best, from_model = map(np.concatenate, zip(*blocks, strict=True))
    rows, ranks = np.nonzero(best != NO_ITEM)
    return pa.table(
        {
            "user": _texts(users, rows),
            "rank": ranks + 1,
            "item": _texts(dataset.item_ids, best[rows, ranks]),
            "source": _texts(["popular", "model"], from_model[rows]),
        }
    )


def check_has_vectors(method: Method) -> None:
    """Refuse a method whose scores are no dot products."""
    if not issubclass(method.parts["encoder"].cls, DotProductModel):
        raise InputError(f"{method.name} has no embeddings; name another with --method")
    if method.configs()["time"].trend:
        raise InputError(
            f"{method.name} follows the items' trends, which embeddings cannot hold; use `export`, "
            "or name another with --method"
        )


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
