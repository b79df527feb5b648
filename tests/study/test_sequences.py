"""Random sequences of commands, edits and interrupts never change a score or hide a row."""

import itertools
import json
import random
import shutil

import pytest

from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from tests.support import write_editable_loss, write_log
from trainables.cell import Cell, run_cell
from trainables.method import Method
from trainables.storage.folder import Folder

pytestmark = pytest.mark.slow

SIGNS = ("+1", "-1")
ACTIONS = ["grid", "grid", "search", "import", "edit", "edit while training", "interrupt"]


class User:
    """Works in two results folders, on two logs that share a name, with one plug-in."""

    def __init__(self, seed, cli, results, monkeypatch):
        self.rng, self.cli, self.monkeypatch = random.Random(seed), cli, monkeypatch
        self.home, self.results = results.parent, results
        self.other = shutil.copytree(results, self.home / "other")
        self.logs = [write_log(self.home / name / "log.csv", n) for n, name in enumerate("ab")]
        self.loss = write_editable_loss(self.home)

    def act(self, action):
        if action == "edit":
            write_editable_loss(self.home, self.rng.choice(SIGNS))
        elif action == "import":
            self.study(self.rng.choice(["grid", "search"]), self.other)
            assert self.cli("import", self.other, "--results", self.results).status == 0
        elif action == "edit while training":
            with self.monkeypatch.context() as patch:
                patch.setenv("EDIT_WHILE_TRAINING", "mine.py")
                self.study(self.rng.choice(["grid", "search"]), self.results, ["MF"])
        elif action == "interrupt":
            self.interrupted_study()
        else:
            self.study(action, self.results)

    def study(self, command, folder, encoders=None, statuses=(0,)):
        rng = self.rng
        encoders = encoders or rng.sample(["ItemKNN", "EASE", "MF"], rng.randint(1, 2))
        words = [command, "--encoders", ",".join(encoders), "--losses", self.loss]
        words += ["--datasets", rng.choice(self.logs), "--seeds", 1, "--inline"]
        words += ["--trials", 2] if command == "search" else []
        words += ["--set", f"train.epochs={rng.choice([3, 8])}"] if "MF" in encoders else []
        done = self.cli(*words, "--results", folder)
        assert done.status in statuses, done.err

    def interrupted_study(self):
        """Ctrl-C comes just as the first, second or third stage is about to be stored."""
        finish, calls, last = Folder.finish, itertools.count(), self.rng.randrange(3)

        def finish_unless_interrupted(folder, *arguments):
            if next(calls) == last:
                raise KeyboardInterrupt
            finish(folder, *arguments)

        with self.monkeypatch.context() as patch:
            patch.setattr(Folder, "finish", finish_unless_interrupted)
            command = self.rng.choice(["grid", "search"])
            self.study(command, self.results, ["EASE", "MF"], statuses=(0, 130))


def undisturbed(stored, loss_versions, splits, scratch):
    """Train the cell of this key afresh. Return its result, its log, and its loss's version."""
    encoder, _, loss = stored["method"].partition("-")
    versions = loss_versions.items() if loss else [(None, None)]
    for (sign, name), (log, split) in itertools.product(versions, splits.items()):
        cell = Cell.of(Method(encoder, name, stored["settings"]), split)
        if cell.key == stored["key"]:
            return run_cell(cell, split, scratch), log, sign
    raise AssertionError(f"no version of the code gives the key of {stored['label']}")


@pytest.mark.parametrize("seed", range(3))
def test_every_score_is_right_and_recommend_takes_the_best(seed, cli, results, monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})
    user = User(seed, cli, results, monkeypatch)
    for action in user.rng.sample(ACTIONS, len(ACTIONS)):
        user.act(action)
    current = "-1" if "\nSIGN = -1" in (user.home / "mine.py").read_text() else "+1"

    versions = {}
    for sign in SIGNS:
        folder = user.home / f"version{len(versions)}"
        folder.mkdir()
        versions[sign] = write_editable_loss(folder, sign)
    splits = {log: split_for_ranking(load_dataset(str(log)), 0) for log in user.logs}
    usable = {log: [] for log in user.logs}
    for file in results.glob("cells/*/result.json"):
        stored = json.loads(file.read_text())
        fresh, log, sign = undisturbed(stored, versions, splits, user.home / "scratch")
        assert (stored["validation"], stored["test"]) == (fresh["validation"], fresh["test"])
        if sign in (None, current):
            usable[log].append(stored["validation"]["recall_at_20"])

    assert any(usable.values())
    for log, scores in usable.items():
        if scores:
            done = cli("recommend", "--datasets", log, "--results", results)
            assert done.status == 0 and f"Recall@20 {max(scores):.4f}\n" in done.err, done.err
