from dataclasses import replace

import numpy as np
import pandas as pd

from study.datasets.ages import split_with_ages


def timed_log(users=150, items=120, seed=0):
    """A log of distinct pairs and times, in which users keep to a genre and items come and go."""
    rng = np.random.RandomState(seed)
    who, when = rng.randint(users, size=20 * users), rng.rand(20 * users)
    peaks, genres = rng.rand(items), np.arange(items) % 3
    liking = np.exp(-4 * np.abs(when[:, None] - peaks)) * (1 + 5 * (genres == who[:, None] % 3))
    what = (liking / rng.exponential(size=liking.shape)).argmax(1)
    log = pd.DataFrame(
        {"user": who, "item": what, "time": 1_600_000_000 + when.argsort().argsort()}
    )
    log = log.sort_values("time").drop_duplicates(["user", "item"], ignore_index=True)
    return log.assign(user="u" + log.user.astype(str), item="i" + log.item.astype(str))


def with_any_order(split, dataset):
    """The split with ages, for a dataset that has no order of its own."""
    return split_with_ages(split, replace(dataset, order=dataset.positives.items * 7 % 80))
