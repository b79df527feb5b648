"""All that enters a key: whatever decides the numbers, and nothing else."""

from typing import Any

from trainables import evaluation
from trainables.data import Task
from trainables.method import Method
from trainables.metrics import SELECTION_METRICS
from trainables.storage.files import content_key
from trainables.storage.records import CellProgress, EvaluationProtocol
from trainables.training import sampling, trainer

# Never edit these lists: every stored key hashes them. They now only tell the two tasks apart.
# Metrics come from stored ranks, so only the one that chooses the epoch may ever enter a key.
_METRICS_ENTRY: dict[Task, list[str]] = {
    "ranking": [f"{name}_at_{k}" for k in (5, 10, 20, 50) for name in ("recall", "ndcg")],
    "labelled": ["auc", "f1", "f1_fixed", *(f"recall_at_{k}" for k in (5, 10, 20, 50, 100))],
}


def training_identity(
    method: Method, seed: int, task: Task, select_on: str | None = None
) -> dict[str, Any]:
    """Return all that decides a stage's numbers except the data.

    The task's usual metric of selection is left out, as it is from the first release's keys.
    """
    identity = method.identity()
    identity["code"]["evaluator"] = evaluation.REVISIONS[task]
    if method.has_epochs or method.members:
        identity["code"]["trainer"] = trainer.REVISION
    if method.loss is not None or method.members:
        identity["code"]["sampler"] = sampling.REVISION
    if select_on not in (None, SELECTION_METRICS[task]):
        identity["select_on"] = select_on
    return identity | {"seed": seed, "metrics": list(_METRICS_ENTRY[task])}


def selection_key(method: Method, seed: int, task: Task, select_on: str, data_hash: str) -> str:
    """Return a select stage's key. `data_hash` covers its training and validation data."""
    return content_key(training_identity(method, seed, task, select_on) | {"data": data_hash})


def cell_identity(
    method: Method,
    seed: int,
    task: Task,
    select_on: str,
    protocol: EvaluationProtocol,
    data_hash: str,
) -> dict[str, Any]:
    """Return what a cell's key hashes. `data_hash` covers all the data that the protocol reads."""
    if not (method.has_epochs or method.members):  # there is nothing to choose
        select_on = SELECTION_METRICS[task]
    identity = training_identity(method, seed, task, select_on)
    return identity | {"protocol": str(protocol), "data": data_hash}


def key_of_record(record: CellProgress) -> str:
    """Return the key that a stored cell's own fields give."""
    fields = {"code", "settings", "seed", "metrics", "protocol", "data"}
    if record.select_on:
        fields.add("select_on")
    return content_key(record.model_dump(mode="json", include=fields))
