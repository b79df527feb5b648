"""pLightGCN-RCL under each recipe, for the benchmarks."""

from collections.abc import Mapping
from typing import Any

from study.datasets.dataset import Dataset
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.requests import requests_for_methods
from trainables.method import Method


def fast_method(dataset: Dataset, settings: Mapping[str, Any] | None = None) -> Method:
    """Return the method as `--recipe fast` plans it on this dataset, with `--set`'s settings."""
    options = Options([dataset.name], settings=dict(settings or {}), recipe="fast", seeds=1)
    (request,) = requests_for_methods(["pLightGCN-RCL"], options)
    (repeat,) = Planner(dataset).plan(request).wanted()
    return repeat.untuned.method


def paper_method() -> Method:
    """Return the method with the settings that its paper gives for Yelp2018."""
    training = {"train.lr": 1e-3, "train.batch_size": 2048, "train.l2": 1e-4}
    return Method("pLightGCN", "RCL", training | {"train.sampler": "per_user"})
