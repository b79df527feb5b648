import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from study.results.folder import Results
from trainables.data import Interactions

ROOT = Path(__file__).parents[1]
PARTS = Path(__file__).with_name("parts.py")


def pairs_of(rows, n_items):
    """Interactions from one list of items a user."""
    users = [user for user, items in enumerate(rows) for _ in items]
    return Interactions.from_pairs(users, [i for items in rows for i in items], len(rows), n_items)


def as_set(pairs):
    return set(zip(pairs.users.tolist(), pairs.items.tolist(), strict=True))


def write_lists(folder, train, test):
    folder.mkdir(parents=True, exist_ok=True)
    for name, pairs in [("train.txt", train), ("test.txt", test)]:
        lists = np.split(pairs.items, pairs.starts[1:-1])
        lines = [" ".join(map(str, [user, *items])) for user, items in enumerate(lists)]
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def mlflow_client(results, uri=None):
    """MLflow's own client, after the store has been opened as a command would open it."""
    # A GPU host runs the other helpers without MLflow.
    from study.tracking.schema import sqlite_uri
    from study.tracking.store import Store

    file = Store(Results.at(results), uri).file
    from mlflow import MlflowClient  # after `study.tracking` has set its switches

    return MlflowClient(sqlite_uri(file) if file else uri)


def mlflow_runs(results, kind="cell", uri=None):
    """This folder's runs. Other tests leave theirs on the same server."""
    client, own = mlflow_client(results, uri), (None, Results.at(results).id)
    experiments = [
        e.experiment_id for e in client.search_experiments() if e.tags.get("folder") in own
    ]
    return client.search_runs(experiments, f"tags.kind = '{kind}'")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start(*words, prefix=(), env=None, **options):
    """The real command, in a process group of its own."""
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", "study.run", *map(str, words)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def wait_until(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def write_log(file, seed, users=40):
    """A log of users who each keep to one of four genres. Another seed gives other data."""
    rng = np.random.RandomState(seed)
    rows = [
        f"u{user},i{4 * k + (user + (rng.rand() < 0.2)) % 4}\n"
        for user in range(users)
        for k in rng.choice(30, 10, replace=False, p=np.arange(1, 31) / 465)
    ]
    file.parent.mkdir(exist_ok=True)
    file.write_text("user,item\n" + "".join(rows))
    return file


EDITABLE_LOSS = """
import os
from pathlib import Path

import torch.nn.functional as F

from trainables.losses import Loss


class Mine(Loss):
    negatives = 1

    def forward(self, output, batch):
        if edit := os.environ.pop("EDIT_WHILE_TRAINING", None):
            file = Path(__file__).with_name(edit)
            file.write_text(file.read_text().replace("SIGN = " + "+1", "SIGN = " + "-1"))
        import my_helper

        lead = output.positive_scores[:, None] - output.negative_scores
        return F.softplus(-SIGN * my_helper.SIGN * lead).mean()


SIGN = +1
"""


def write_editable_loss(folder, sign="+1"):
    """A loss that flips a sign in the file that `EDIT_WHILE_TRAINING` names, as it trains."""
    (folder / "mine.py").write_text(EDITABLE_LOSS.replace("SIGN = +1", f"SIGN = {sign}"))
    (folder / "my_helper.py").write_text("SIGN = +1\n")
    return f"{folder / 'mine.py'}:Mine"
