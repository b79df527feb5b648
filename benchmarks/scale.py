"""How the pLightGCN-RCL step grows with the data, and shrinks with threads."""

import tempfile
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import typer

from benchmarks.compare import Contender, data_file, measure
from benchmarks.timing import alone
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import split_for_ranking
from trainables.cell.select import Selection, run_selection
from trainables.data import Interactions, SelectionData
from trainables.method import Method
from trainables.training.sampling import Sampler

app = typer.Typer(add_completion=False)

_STEPS, _RANKED_USERS = 3, 500


def larger(pairs: Interactions, times: int) -> Interactions:
    """Users and items keep their degrees and meet at random, which no order of rows can help."""
    copies = np.repeat(np.arange(times), len(pairs))
    users = np.tile(pairs.users, times) + copies * pairs.n_users
    items = np.tile(pairs.items, times) + copies * pairs.n_items
    items = np.random.default_rng(0).permutation(items)
    return Interactions.from_pairs(users, items, times * pairs.n_users, times * pairs.n_items)


def _compare(cases: dict[str, tuple[Interactions, int]], rounds: int) -> None:
    with ExitStack() as stack:
        contenders = {}
        for name, (pairs, threads) in cases.items():
            data = stack.enter_context(data_file(pairs, pairs))
            contenders[name] = stack.enter_context(Contender("ours:rcl", data, 2, threads))
        found = {name: each["step"] for name, each in measure(contenders, rounds, 0).items()}
    for name, step in found.items():
        print(f"{name}: step {step * 1000:,.0f} ms, {step / next(iter(found.values())):.2f} times")


def _trial_megabytes(pairs: Interactions) -> int:
    """A real select stage of two epochs, each cut to a few steps and a few ranked users."""
    torch.set_num_threads(1)
    whole = split_for_ranking(Dataset("generated", pairs, [], [], test=pairs), 0).selection
    assert isinstance(whole.validation, Interactions)
    data = SelectionData(
        whole.train, whole.validation.where(whole.validation.users < _RANKED_USERS)
    )
    trial = Selection(
        Method("pLightGCN", "RCL", {"train.epochs": 2}), 0, "ranking", data.fingerprint
    )
    epoch = Sampler.epoch
    with (
        patch.object(Sampler, "epoch", lambda *given: islice(epoch(*given), _STEPS)),
        tempfile.TemporaryDirectory() as results,
    ):
        return run_selection(trial, data, Path(results))["peak_memory_mb"]


@app.command()
def size(dataset: str = "yelp2018", times: int = 10, rounds: int = 3) -> None:
    pairs = load_dataset(dataset).positives
    more = larger(pairs, times)
    _compare({dataset: (pairs, 1), f"{times} times its size": (more, 1)}, rounds)
    small, large = (alone(_trial_megabytes, each) for each in (pairs, more))
    print(f"a trial: {small:,} MB, and {large:,} MB, {large / small:.1f} times")


@app.command()
def threads(counts: list[int], dataset: str = "yelp2018", rounds: int = 5) -> None:
    pairs = load_dataset(dataset).positives
    _compare({f"threads: {count}": (pairs, count) for count in counts}, rounds)


if __name__ == "__main__":
    app()
