"""A finished cell's per-user scores and top lists, under the dataset's own ids."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from study.datasets.dataset import Dataset
from study.planning.own_metrics import OwnFunction, column_name
from study.results.folder import Results
from trainables.errors import InputError
from trainables.metrics import DEFAULT_COLUMNS, is_of_lists, is_own, is_ranking, match_metric
from trainables.metrics.lists import LIST_LENGTH, NO_ITEM, TopLists
from trainables.metrics.measure import measure
from trainables.storage.folder import Folder


def user_scores(
    results: Results, key: str, dataset: Dataset, metrics: Sequence[str] = ()
) -> pd.DataFrame:
    """Return a line for each scored user: their numbers of pairs, and a column for each metric."""
    folder, lists = _stored(results, key, dataset)
    ranks = folder.ranks().get(folder.cell_result().protocol.scored_part)
    columns = {
        "user": np.asarray(dataset.user_ids, object)[lists.users],
        "training_items": lists.user_degrees[lists.users],
        "held_out_items": lists.relevant,
    }
    for metric in map(match_metric, metrics or DEFAULT_COLUMNS["ranking"]):
        own = {metric: OwnFunction.load(metric)} if is_own(metric) else {}
        is_measured = is_ranking(metric) or is_of_lists(metric)
        measured = measure(metric, ranks, lists, own) if is_measured else None
        if measured is None or measured.per_user is None:
            raise InputError(f"{metric} is one number for all users; `scores` has it")
        columns[column_name(metric)] = measured.per_user[lists.users]
    return pd.DataFrame(columns)


def top_lists(results: Results, key: str, dataset: Dataset, top: int = 20) -> pd.DataFrame:
    """Return user, rank, item and whether the item was held out, for the lists that were scored."""
    if not 1 <= top <= LIST_LENGTH:
        raise InputError(f"top must be from 1 to {LIST_LENGTH}, not {top}")
    _, lists = _stored(results, key, dataset)
    rows, places = np.nonzero(lists.items[:, :top] != NO_ITEM)
    users, items = lists.users[rows], lists.items[rows, places].astype(np.int64)
    return pd.DataFrame(
        {
            "user": np.asarray(dataset.user_ids, object)[users],
            "rank": places + 1,
            "item": np.asarray(dataset.item_ids, object)[items],
            "held_out": lists.held_out.contains(users, items),
        }
    )


def _stored(results: Results, key: str, dataset: Dataset) -> tuple[Folder, TopLists]:
    folder = Folder.of_cell(results.root, key)
    if not (re.fullmatch("[0-9a-f]+", key) and folder.finished):
        raise InputError(f"{results.root} has no finished cell {key!r}; `scores` lists their keys")
    lists = folder.lists()
    if lists is None:
        raise InputError(f"the cell {key} has no stored lists; train it in a new results folder")
    pairs, known = lists.held_out, dataset.everything
    fits = pairs.n_users <= known.n_users and pairs.n_items <= known.n_items
    if not (fits and known.contains(pairs.users, pairs.items).all()):
        raise InputError(f"the cell {key} was not trained on this version of {dataset.name}")
    return folder, lists
