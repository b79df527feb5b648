"""Tells the datasets of a results folder apart by their content, since file names repeat."""

import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from study.datasets import demo
from study.datasets.catalogue import CATALOGUE
from study.datasets.dataset import Dataset
from study.results.records import PlanRecord

_SAMPLE_SIZE = 64
_SHARE_STILL_THERE = 0.75
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def is_built_in(name: str) -> bool:
    """Only the real data may bear a built-in name, so such a dataset never changes."""
    return name in (demo.NAME, *CATALOGUE)


def sample_of(dataset: Dataset) -> list[int]:
    """Return the hashes of a few of a user's pairs, for a plan to store."""
    if is_built_in(dataset.name):
        return []
    return np.unique(np.random.default_rng(0).choice(_pair_hashes(dataset), _SAMPLE_SIZE)).tolist()


def is_version_of(dataset: Dataset, plan: PlanRecord) -> bool:
    """Tell whether the plan ran on this data, or on the log of this name before it grew."""
    if plan.data_key == dataset.key:
        return True
    if not _is_named_after(plan.dataset, dataset):
        return False
    if plan.data_sample:
        still_there = np.isin(np.array(plan.data_sample, np.uint64), _pair_hashes(dataset))
        return bool(still_there.mean() >= _SHARE_STILL_THERE)
    # A plan of the first release has only its counts to go by, and they must be close.
    counts = dataset.statistics()
    return all(
        _SHARE_STILL_THERE * counts.get(name, 0) <= count <= counts.get(name, 0)
        for name, count in plan.statistics.items()
    )


def name_in_folder(
    dataset: Dataset, plans: Sequence[PlanRecord], others: Mapping[str, Dataset]
) -> str:
    """Return the name that the dataset has in these plans, or else the first that is free.

    `others` are the command's other datasets, by the names that they were given.
    """
    if is_built_in(dataset.name):
        return dataset.name
    candidates = [name for name, other in others.items() if other.key == dataset.key]
    for plan in sorted(plans, key=lambda plan: plan.data_key != dataset.key):
        if plan.dataset not in others and is_version_of(dataset, plan):
            candidates.append(plan.dataset)
    if known := [name for name in candidates if _is_named_after(name, dataset)]:
        return known[0]
    return _free_name(dataset.name, [*others, *(plan.dataset for plan in plans)])


def name_for_import(
    versions: Sequence[PlanRecord], plans: Sequence[PlanRecord], taken: Iterable[str]
) -> str:
    """Return the name here of the dataset that another folder's plans, `versions`, ran on."""
    name, keys = versions[0].dataset, {plan.data_key for plan in versions}
    if is_built_in(name):
        return name
    same = sorted(plan.dataset for plan in plans if plan.data_key in keys)
    if same:
        return name if name in same else same[0]
    return _free_name(name, [*taken, *(plan.dataset for plan in plans)])


def _free_name(name: str, taken: Iterable[str]) -> str:
    used = {each.lower() for each in taken}  # some file systems ignore letter case
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each.lower() not in used)


def _is_named_after(name: str, dataset: Dataset) -> bool:
    return re.fullmatch(rf"{re.escape(dataset.name)}(-\d+)*", name) is not None


@functools.lru_cache(maxsize=1)
def _pair_hashes(dataset: Dataset) -> np.ndarray:
    """Hash each pair by its ids' text, which stays the same when a log grows."""
    users, items = (
        np.array([zlib.crc32(text.encode()) for text in ids], np.uint64)
        for ids in (dataset.user_ids, dataset.item_ids)
    )
    pairs = dataset.everything
    mixed = (users[pairs.users] * _MIXER + items[pairs.items]) * _MIXER
    return mixed >> np.uint64(16)  # 48 bits stay exact in any reader of JSON
