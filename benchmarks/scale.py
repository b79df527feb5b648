"""How the pLightGCN-RCL step grows with the data, and shrinks with threads."""

from contextlib import ExitStack

import numpy as np
import typer

from benchmarks.compare import Contender, data_file, measure
from study.datasets import load_dataset
from trainables.data import Interactions

app = typer.Typer(add_completion=False)

_RANKED_USERS = 500


def larger(pairs: Interactions, times: int) -> Interactions:
    """Users and items keep their degrees and meet at random, which no order of rows can help."""
    copies = np.repeat(np.arange(times), len(pairs))
    users = np.tile(pairs.users, times) + copies * pairs.n_users
    items = np.tile(pairs.items, times) + copies * pairs.n_items
    items = np.random.default_rng(0).permutation(items)
    return Interactions.from_pairs(users, items, times * pairs.n_users, times * pairs.n_items)


def _compare(cases: dict[str, tuple[Interactions, int]], rounds: int) -> None:
    """Ranking holds a fixed number of scores at once, so a few users show its memory."""
    with ExitStack() as stack:
        contenders = {}
        for name, (pairs, threads) in cases.items():
            data = stack.enter_context(data_file(pairs, pairs.where(pairs.users < _RANKED_USERS)))
            contenders[name] = stack.enter_context(Contender("ours:rcl", data, 2, threads))
        found = measure(contenders, rounds, evaluations=1)
    first = next(iter(found.values()))
    for name, each in found.items():
        ratios = {action: f"{each[action] / first[action]:.2f} times" for action in each}
        print(
            f"{name}: step {each['step'] * 1000:,.0f} ms, {ratios['step']}; "
            f"ranking {ratios['evaluate']}; {each['memory']:,.0f} MB, {ratios['memory']}"
        )


@app.command()
def size(dataset: str = "yelp2018", times: int = 10, rounds: int = 3) -> None:
    pairs = load_dataset(dataset).positives
    _compare({dataset: (pairs, 1), f"{times} times its size": (larger(pairs, times), 1)}, rounds)


@app.command()
def threads(counts: list[int], dataset: str = "yelp2018", rounds: int = 5) -> None:
    pairs = load_dataset(dataset).positives
    _compare({f"threads: {count}": (pairs, count) for count in counts}, rounds)


if __name__ == "__main__":
    app()
