"""Recall@20 of lists from histories, beside that of a model which trained on the same users.

    python -m benchmarks.new_users DATASET METHOD... [--test] [--set KEY=VALUE]

The users are dealt into `--folds` groups. Each group in turn is left out of training, and then
served from its histories. Both models train for the epochs that validation chose.
"""

import argparse
import json
import tempfile
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from study import api
from study.commands.study import plan_all
from study.planning.options import Options
from study.planning.requests import requests_for_methods
from study.results.folder import Results
from trainables.data import Interactions, Split, TrainingData
from trainables.encoders.exporting import checked_form
from trainables.host.device import CPU, using_threads
from trainables.host.runtime import tuned_for_training
from trainables.kernels.ordered import same_product
from trainables.method import Method
from trainables.portable.graph_filter import using_product
from trainables.portable.ranking import tie_priority
from trainables.portable.recommender import Recommender, in_order, matrix_of
from trainables.training.trainer import Stage, Trainer

TOP, USERS_AT_ONCE = 20, 256


def planned(dataset: str, name: str, settings: dict) -> tuple[Method, Split]:
    """Return the method with the fast recipe's settings for this dataset, and its first split."""
    data = api.load(dataset)
    options = Options([data.name], seeds=1, recipe="fast", settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        (plan,) = plan_all(requests_for_methods([name], options), Results.at(folder), [data])
    (repeat,) = plan.wanted()
    assert repeat.cell
    return repeat.cell.method, repeat.load_split()


def trained(method: Method, data: TrainingData, epochs: int) -> Recommender:
    """Train for a known number of epochs."""
    with tuned_for_training():
        trainer = Trainer(method, data, 0, Stage.FINAL, CPU)
        trainer.train(epochs, lambda history: None)
    pairs = data.interactions
    seen = matrix_of(pairs.users, pairs.items, (pairs.n_users, pairs.n_items))
    form = checked_form(trainer.ranker, trainer.data, CPU)
    return Recommender(form, seen, seen, tie_priority(pairs.n_items))


def without(data: TrainingData, is_new: np.ndarray) -> TrainingData:
    """Return the data with no trace of the marked users."""
    pairs, kept = data.interactions, ~is_new[data.interactions.users]
    users = (np.cumsum(~is_new) - 1)[pairs.users[kept]]
    others = Interactions(users, pairs.items[kept], int((~is_new).sum()), pairs.n_items)
    return replace(data, interactions=others, ages=None if data.ages is None else data.ages[kept])


def histories_of(data: TrainingData) -> csr_array:
    """Return each user's items, in their order if the method uses it."""
    pairs = data.interactions
    order = np.arange(len(pairs)) if data.ages is None else np.argsort(-data.ages, kind="stable")
    return in_order(pairs.users[order], pairs.items[order], (pairs.n_users, pairs.n_items))


def recalls(lists: np.ndarray, users: np.ndarray, held_out: Interactions) -> np.ndarray:
    """Return each user's recall."""
    hits = held_out.contains(users[:, None], lists) & (lists >= 0)
    return hits.sum(1) / held_out.user_degrees[users]


def compare(method: Method, split: Split, folds: int, rounds: int, test: bool) -> str:
    """Score the users of the first `rounds` folds both ways, and describe the ratio."""
    selection, epochs = split.selection, 0
    if method.has_epochs:
        with tuned_for_training():
            trainer = Trainer(method, selection.train, 0, Stage.SELECT, CPU)
            epochs = trainer.train_until_best(selection.validation, lambda _: None).best_epoch
    data = split.all_training if test else selection.train
    held_out = split.test if test else selection.validation
    assert isinstance(held_out, Interactions)
    groups = np.random.default_rng(0).permutation(data.n_users) % folds
    is_scored = (data.interactions.user_degrees > 0) & (held_out.user_degrees[: data.n_users] > 0)
    whole, histories, known, new = trained(method, data, epochs), histories_of(data), [], []
    for fold in range(rounds):
        others = trained(method, without(data, groups == fold), epochs)
        scored = np.flatnonzero(is_scored & (groups == fold))
        for users in np.array_split(scored, len(scored) // USERS_AT_ONCE + 1):
            own = histories[users]
            known.append(recalls(whole.for_users(users, TOP).items, users, held_out))
            new.append(recalls(others.for_histories(own, own, TOP).items, users, held_out))
    before, after = np.concatenate(known), np.concatenate(new)
    ratio = after.mean() / before.mean()
    margin = 1.96 * (after - ratio * before).std() / before.mean() / len(before) ** 0.5
    return (
        f"{len(before):,} users: trained on {before.mean():.4f}, from histories "
        f"{after.mean():.4f}, ratio {ratio:.3f} ± {margin:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=2, help="how many of the folds to leave out")
    parser.add_argument("--test", action="store_true", help="score test pairs, not validation")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    settings = {key: json.loads(value) for key, value in (each.split("=") for each in given.set)}
    with using_threads(1), using_product(same_product):
        for name in given.methods:
            method, split = planned(given.dataset, name, settings)
            print(name, compare(method, split, given.folds, given.rounds, given.test), flush=True)


if __name__ == "__main__":
    main()
