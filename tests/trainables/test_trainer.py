"""The loop: models with epochs and no loss, when it saves, and what an epoch's time counts."""

import json
import time
from types import SimpleNamespace

import numba.core.event
import pytest
import torch

from tests.support import PARTS
from tests.trainers import ignore, trainer_of
from trainables.contract import check
from trainables.host.device import CPU
from trainables.training import checkpoint, timing

ALS = f"{PARTS}:ALS"


@pytest.mark.slow
def test_a_model_with_its_own_epochs_stops_at_its_best_and_resumes(split, tmp_path):
    data, file = split.selection, tmp_path / "checkpoint.pt"

    def trainer(**files):
        return trainer_of(ALS, None, {"train.patience": 2}, data.train, **files)

    whole = trainer()
    best = whole.train_until_best(data.validation, ignore)
    losses = [epoch.loss for epoch in best.history]
    assert len(losses) == best.best_epoch + 2 and losses == sorted(losses, reverse=True)
    assert whole.score(data.validation) == best.metrics
    popular = trainer_of("Popularity", None, {}, data.train).score(data.validation)
    assert best.metrics["recall_at_20"] > popular["recall_at_20"]

    def prune(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer(checkpoint=file).train_until_best(data.validation, prune)
    resumed = trainer(checkpoint=file)
    assert len(resumed.history) == 2
    again = resumed.train_until_best(data.validation, ignore)
    assert [epoch.loss for epoch in again.history] == losses and again.metrics == best.metrics
    check(ALS)


@pytest.mark.slow
def test_a_model_with_its_own_epochs_is_searched_pruned_and_tested(quick, results):
    quick("search", "--encoders", ALS, "--trials", 5, "--seeds", 1, "--set", "train.epochs=40")
    (summary,) = results.glob("searches/*/search.json")
    trials = json.loads(summary.read_text())["trials"]
    assert {key for trial in trials for key in trial["values"]} == {"encoder.ridge"}
    assert {trial["state"] for trial in trials} == {"complete", "pruned"}
    (cell,) = (json.loads(file.read_text()) for file in results.glob("cells/*/result.json"))
    assert len(cell["final_history"]) == cell["best_epoch"] and "trainer" in cell["code"]


def test_a_model_that_has_no_use_for_a_gpu_stays_on_the_cpu(split):
    trainer = trainer_of("EASE", None, {}, split.selection.train, torch.device("meta"))
    assert trainer.device == trainer.model.weights.device == CPU


@pytest.mark.parametrize(("floor", "saved"), [(0, [1, 5, 9, 10]), (1 << 20, [*range(1, 11)])])
def test_a_large_checkpoint_is_saved_by_elapsed_time(floor, saved, split, tmp_path, monkeypatch):
    """An epoch takes 5 s and a save 1 s, so 20 s must pass from one save to the next."""
    clock, epochs, save = SimpleNamespace(now=0), [], checkpoint.save_tensors

    def slow_save(state, path, durable):
        clock.now += 1
        epochs.append(len(state["history"]))
        save(state, path, durable=durable)

    def next_epoch(history):
        clock.now += 5

    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(checkpoint, "save_tensors", slow_save)
    monkeypatch.setattr(checkpoint, "_ALWAYS_SAVED_BYTES", floor)
    file = tmp_path / "checkpoint.pt"
    trainer_of("MF", "BPR", {}, split.selection.train, checkpoint=file).train(10, next_epoch)
    assert epochs == saved


def test_a_resumed_optimiser_keeps_its_step_counts_on_the_cpu(split, tmp_path):
    def trainer(device):
        settings, file = {"train.optimiser": "adagrad"}, tmp_path / "checkpoint.pt"
        return trainer_of("MF", "BPR", settings, split.selection.train, device, checkpoint=file)

    trainer(CPU).train(1, ignore)
    (state,) = trainer(torch.device("meta")).learner.optimiser.state.values()
    assert (state["step"].device.type, state["sum"].device.type) == ("cpu", "meta")


def test_an_epochs_seconds_leave_out_compiling_and_warming_up(split, monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def spend(seconds):
        clock.now += seconds

    @numba.njit
    def kernel():
        return 1

    class SlowCompiler(numba.core.event.Listener):
        def on_start(self, event):
            spend(30)

        def on_end(self, event):
            pass

    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(numba.core.event, "timer", lambda: clock.now)
    monkeypatch.setattr(timing, "_warm_up", lambda device: spend(7))
    trainer = trainer_of("MF", "BPR", {}, split.selection.train)
    trainer.model.start_epoch = lambda: spend(kernel())
    with numba.core.event.install_listener("numba:compile", SlowCompiler()):
        trainer.train(2, ignore)
    assert clock.now > 30 and [epoch.seconds for epoch in trainer.history] == [1, 2]
