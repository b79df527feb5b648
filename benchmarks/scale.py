"""How pLightGCN-RCL's epoch grows with the data, and how its step shrinks with threads."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
import typer

from benchmarks.compare import Contender, data_file, measure
from benchmarks.methods import planned
from benchmarks.timing import alone
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import split_for_ranking
from trainables.cell.select import Selection
from trainables.data import Interactions, SelectionData

app = typer.Typer(add_completion=False)

_RANKED_USERS = 500


def larger(pairs: Interactions, times: int) -> Interactions:
    """Return data in which users and items keep their degrees, and meet at random.

    No order of the rows can help the cache there, so it is the hardest case of its size.
    """
    copies = np.repeat(np.arange(times), len(pairs))
    users = np.tile(pairs.users, times) + copies * pairs.n_users
    items = np.tile(pairs.items, times) + copies * pairs.n_items
    items = np.random.default_rng(0).permutation(items)
    return Interactions.from_pairs(users, items, times * pairs.n_users, times * pairs.n_items)


def _one_epoch(pairs: Interactions) -> tuple[float, int, int]:
    """Return the CPU seconds of the fast recipe's epoch, its batch size and the trial's peak MB."""
    torch.set_num_threads(1)
    dataset = Dataset("generated", pairs, [], [], test=pairs)
    method = planned("pLightGCN-RCL", dataset, "fast", {"train.epochs": 1})
    whole = split_for_ranking(dataset, 0).selection
    assert isinstance(whole.validation, Interactions)
    ranked = whole.validation.where(whole.validation.users < _RANKED_USERS)
    data = SelectionData(whole.train, ranked)
    with tempfile.TemporaryDirectory() as results:
        started, cpu_started = time.perf_counter(), time.process_time()
        result = Selection(method, 0, "ranking", data.fingerprint).run(data, Path(results))
        cpu_share = (time.process_time() - cpu_started) / (time.perf_counter() - started)
    batch_size = method.settings()["train.batch_size"]
    return result.history[0].seconds * cpu_share, batch_size, result.peak_memory_mb


@app.command()
def size(dataset: str = "yelp2018", times: int = 10) -> None:
    """Time an epoch of the fast recipe on a dataset, and on generated data of its size and more."""
    pairs = load_dataset(dataset).positives
    cases = {dataset: pairs, "generated": larger(pairs, 1), f"{times} times": larger(pairs, times)}
    for name, case in cases.items():
        seconds, batch_size, megabytes = alone(_one_epoch, case)
        print(f"{name}: batches of {batch_size:,}, an epoch {seconds:.1f} s, {megabytes:,} MB")


@app.command()
def threads(counts: list[int], dataset: str = "yelp2018", rounds: int = 5) -> None:
    """Time a step of the paper's recipe on each of these numbers of threads."""
    pairs = load_dataset(dataset).positives
    with data_file(pairs, pairs) as data, ExitStack() as stack:
        contenders = {
            f"threads: {count}": stack.enter_context(Contender("ours:rcl", data, 2, count))
            for count in counts
        }
        steps = {name: each["step"] for name, each in measure(contenders, rounds, 0).items()}
    for name, step in steps.items():
        print(f"{name}: step {step * 1000:,.0f} ms, {step / next(iter(steps.values())):.2f} times")


if __name__ == "__main__":
    app()
