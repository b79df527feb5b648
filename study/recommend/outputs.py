"""Lists and vectors under the user's own ids, from a model that has seen every row."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from study.datasets.dataset import Dataset
from study.display.console import messages
from study.execution.inline import inline_device
from study.planning.options import Resources
from study.results.best import Choice
from trainables.cell.select import training_identity
from trainables.data import Interactions, TrainingData
from trainables.encoders import Model, VectorModel
from trainables.encoders.closed_form.popularity import Popularity
from trainables.errors import Fault, InputError
from trainables.evaluation.ranking import recommend
from trainables.host.device import CPU
from trainables.host.runtime import tuned_for_training
from trainables.method.plugins import describe_error
from trainables.storage.files import content_key
from trainables.storage.folder import Folder
from trainables.training.trainer import Stage, Trainer

MOST_LISTED = 500_000_000


def refit(choice: Choice, dataset: Dataset, results: Path) -> Model:
    """Its checkpoint stays, so that asking again trains nothing."""
    method, data = choice.method, TrainingData(dataset.everything, dataset.graph, dataset.negatives)
    if method.needs_graph:
        dataset.require_graph(method.name)
    key = content_key([training_identity(method, 0, "ranking"), choice.epochs, data.fingerprint])
    folder = Folder(results / "refits" / key)
    device = inline_device(Resources())
    try:
        with folder.locked(), tuned_for_training():
            trainer = Trainer(method, data, 0, Stage.FINAL, device, folder.checkpoint)
            trainer.train(
                choice.epochs,
                lambda done: messages.print(f"refitting: epoch {len(done)} of {choice.epochs}"),
            )
    except Exception as error:
        cause = describe_error(error, method.plugin_files)
        raise Fault(f"{method.name} failed with {cause}") from error
    return trainer.model.eval()


def _texts(ids: Sequence[str], numbers: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), pa.array(ids, pa.string()))


def check_size(dataset: Dataset, users: Sequence[str] | None, top: int) -> None:
    count = len(dataset.user_ids) + len(dataset.dropped_user_ids) if users is None else len(users)
    if top < 1 or count * min(top, len(dataset.item_ids)) > MOST_LISTED:
        raise InputError(
            f"--top must be at least 1, and all lists together at most {MOST_LISTED:,} items"
        )


def lists(model: Model, dataset: Dataset, users: Sequence[str] | None, top: int) -> pa.Table:
    """By default for every user of the log. Those that no model knows get the popular items."""
    logged = [*dataset.user_ids, *dataset.dropped_user_ids]
    users = logged if users is None else list(dict.fromkeys(users))
    numbers = pc.index_in(pa.array(users, pa.string()), pa.array(logged, pa.string()))
    numbers = numbers.fill_null(len(logged)).to_numpy().astype(np.int64)
    trained = dataset.everything.resized(len(logged) + 1, len(dataset.item_ids))
    seen: Interactions = trained.union(dataset.dropped_pairs) if dataset.dropped_pairs else trained
    known = trained.user_degrees[numbers] > 0
    popularity = Popularity(Popularity.Config(), TrainingData(trained))
    best = np.empty((len(users), min(top, seen.n_items)), np.int64)
    best[known] = recommend(model, seen, numbers[known], top, inline_device(Resources()))
    strangers, places = np.unique(numbers[~known], return_inverse=True)
    best[~known] = recommend(popularity, seen, strangers, top, CPU)[places]
    rows, ranks = np.nonzero(~seen.contains(numbers[:, None], best))
    return pa.table(
        {
            "user": _texts(users, rows),
            "rank": ranks + 1,
            "item": _texts(dataset.item_ids, best[rows, ranks]),
            "source": _texts(["popular", "model"], known[rows]),
        }
    )


def check_has_vectors(choice: Choice) -> None:
    if not issubclass(choice.method.parts["encoder"].cls, VectorModel):
        raise InputError(f"{choice.method.name} has no embeddings; name another with --method")


@torch.no_grad()
def embeddings(model: Model, dataset: Dataset) -> pa.Table:
    """A user's vector times an item's is their score."""
    assert isinstance(model, VectorModel)
    vectors = torch.cat(model.all_vectors()).cpu().numpy()
    rows = np.arange(len(vectors))
    columns = {
        "kind": _texts(["user", "item"], rows >= len(dataset.user_ids)),
        "id": _texts([*dataset.user_ids, *dataset.item_ids], rows),
    }
    return pa.table(columns | {f"v{n}": column for n, column in enumerate(vectors.T)})
