import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import PARTS, ROOT, as_set
from trainables import metrics
from trainables.cell import Cell, run_cell
from trainables.cell.key import key_of_record
from trainables.data import Interactions, TrainingData
from trainables.errors import Diverged, InputError
from trainables.host.device import CPU
from trainables.method import Method
from trainables.training import trainer as trainer_module
from trainables.training.trainer import Stage, Trainer

QUICK = {"train.epochs": 6, "train.lr": 0.02, "train.batch_size": 128, "encoder.dim": 8}
RCL = Method("pLightGCN", "RCL", QUICK)


def numbers(result):
    curves = [[epoch["loss"] for epoch in result[name]] for name in ("history", "final_history")]
    return result["test"], result["validation"], result["best_epoch"], curves


def with_noise_for_test(split):
    known, rng = split.all_training.interactions, np.random.default_rng(1)
    shape = known.n_users + 2, known.n_items + 5
    noise = Interactions.from_pairs(*(rng.integers(n, size=300) for n in shape), *shape)
    return replace(
        split, test=noise.where(~known.resized(*shape).contains(noise.users, noise.items))
    )


def test_the_epoch_is_chosen_on_validation_and_retrained_on_all_training_data(split, tmp_path):
    cell = Cell.of(RCL, split)
    result = run_cell(cell, split, tmp_path)
    scores = [epoch["metrics"]["recall_at_20"] for epoch in result["history"]]
    assert result["best_epoch"] == np.argmax(scores) + 1 == len(result["final_history"])
    assert result["validation"]["recall_at_20"] == max(scores)
    assert not any("metrics" in epoch for epoch in result["final_history"])

    everything = split.all_training
    parts = split.selection.train.interactions, split.selection.validation
    assert as_set(everything.interactions) == as_set(parts[0]) | as_set(parts[1])
    reloaded = Trainer(RCL, everything, 9, Stage.FINAL, CPU)
    reloaded.model.load_state_dict(torch.load(cell.folder(tmp_path).weights, weights_only=True))
    assert reloaded.score(split.test) == result["test"]
    assert not list(tmp_path.rglob("checkpoint.pt"))


@pytest.mark.slow
def test_noise_for_the_test_split_changes_nothing_that_is_chosen(split, tmp_path):
    noisy = with_noise_for_test(split)
    real = run_cell(Cell.of(RCL, split), split, tmp_path / "real")
    other = run_cell(Cell.of(RCL, noisy), noisy, tmp_path / "noisy")
    assert (real["best_epoch"], real["validation"]) == (other["best_epoch"], other["validation"])
    assert real["test"] != other["test"] and real["key"] != other["key"]


def test_the_paper_protocol_reports_the_best_test_epoch(split, tmp_path):
    result = run_cell(Cell.of(RCL, split, protocol="paper"), split, tmp_path)
    scores = [epoch["metrics"]["recall_at_20"] for epoch in result["final_history"]]
    assert result["test"]["recall_at_20"] == max(scores) == scores[result["best_epoch"] - 1]
    assert result["validation"] == {} and {"spread", "in_batch"} <= result["learned"].keys()


def test_a_cell_stores_the_ranks_behind_its_scores(split, tmp_path):
    cell = Cell.of(RCL, split)
    result, ranks = cell.run(split, tmp_path), cell.folder(tmp_path).ranks()
    for part, pairs in [("validation", split.selection.validation), ("test", split.test)]:
        assert ranks[part].ranks.nbytes == len(pairs)
        assert ranks[part].scores(metrics.STORED["ranking"]) == result.scores(part)
    assert key_of_record(result) == cell.key


def test_one_more_stored_metric_changes_no_key(split, monkeypatch):
    before = Cell.of(RCL, split)
    keys = before.key, before.selection.key
    monkeypatch.setitem(metrics.STORED, "ranking", (*metrics.STORED["ranking"], "mrr_at_10"))
    assert (Cell.of(RCL, split).key, Cell.of(RCL, split).selection.key) == keys


@pytest.mark.slow
@pytest.mark.parametrize("weights_are_kept", [True, False])
def test_a_trial_measures_nothing_for_figures_and_its_cell_makes_up_for_it(
    split, tmp_path, weights_are_kept
):
    cell = Cell.of(RCL, split)
    trial, folder = cell.selection.run(split.selection, tmp_path), cell.selection.folder(tmp_path)
    assert not {"spread", "in_batch"} & trial.learned.keys() and not folder.lists()
    assert folder.ranks()["validation"].scores(trial.metrics) == trial.metrics
    if not weights_are_kept:
        folder.weights.unlink()
    after_trial, alone = cell.run(split, tmp_path), cell.run(split, tmp_path / "alone")
    assert after_trial.learned == alone.learned and "in_batch" in alone.learned
    ranks = [cell.folder(root).ranks()["validation"] for root in (tmp_path, tmp_path / "alone")]
    assert (ranks[0].ranks == ranks[1].ranks).all()
    assert after_trial.history == trial.history and not folder.weights.exists()


@pytest.mark.slow
def test_epochs_are_compared_on_the_watched_users_and_the_best_is_scored_on_all(split, tmp_path):
    selection = Cell.of(RCL.with_settings({"train.watched_users": 9}), split).selection
    trial = selection.run(split.selection, tmp_path)
    on_all = selection.best_model(split.selection, tmp_path, CPU).score(split.selection.validation)
    assert trial.metrics == on_all != trial.history[trial.best_epoch - 1].metrics
    assert selection.run(split.selection, tmp_path / "cell", inspect=True).metrics == on_all


def test_a_cell_reuses_a_finished_select_stage(split, tmp_path):
    only = run_cell(Cell.of(RCL, split, protocol="validation-only"), split, tmp_path)
    stages = set()
    full = run_cell(Cell.of(RCL, split), split, tmp_path, CPU, lambda stage, _: stages.add(stage))
    assert stages == {Stage.FINAL}
    assert only["test"] == {} and only["validation"] == full["validation"]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["validation", "paper"])
@pytest.mark.parametrize(
    "method",
    [
        RCL,
        Method("NGCF", "BPR", QUICK | {"train.schedule": "linear", "loss.negatives": 4}),
        Method(f"{PARTS}:Hooked", "BPR", QUICK | {"train.optimiser": "adagrad"}),
    ],
    ids=lambda method: method.name,
)
def test_a_cell_interrupted_after_every_epoch_gives_the_same_numbers(
    split, tmp_path, method, protocol
):
    cell, interruptions = Cell.of(method, split, protocol=protocol), []
    whole = run_cell(cell, split, tmp_path / "whole")

    def interrupt(stage, history):
        interruptions.append((stage, len(history)))
        raise KeyboardInterrupt

    for _ in range(20):
        try:
            resumed = run_cell(cell, split, tmp_path / "resumed", CPU, interrupt)
        except KeyboardInterrupt:
            continue
    assert numbers(resumed) == numbers(whole)
    assert len(interruptions) == len(whole["history"]) + len(whole["final_history"])


@pytest.mark.slow
def test_a_resumed_cell_counts_the_time_of_its_earlier_epochs(split, tmp_path):
    def interrupt_as_if_after_an_hour(stage, history):
        (checkpoint,) = tmp_path.rglob("checkpoint.pt")
        state = torch.load(checkpoint, weights_only=True)
        if len(history) == 1:
            state["history"][0]["seconds"] = 3600
            torch.save(state, checkpoint)
            raise KeyboardInterrupt

    cell = Cell.of(RCL, split)
    for _ in Stage:
        with pytest.raises(KeyboardInterrupt):
            run_cell(cell, split, tmp_path, CPU, interrupt_as_if_after_an_hour)
    timings = run_cell(cell, split, tmp_path)["timings"]
    assert {stage: seconds // 3600 for stage, seconds in timings.items()} == {
        "select_seconds": 1,
        "final_seconds": 1,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:5000] + bytes(99) + b[5099:]]
)
def test_a_damaged_checkpoint_restarts_its_stage(split, tmp_path, damage, caplog):
    cell = Cell.of(RCL, split)

    def interrupt(stage, history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(cell, split, tmp_path, CPU, interrupt)
    (checkpoint,) = tmp_path.rglob("checkpoint.pt")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    result = run_cell(cell, split, tmp_path)
    assert numbers(result) == numbers(run_cell(cell, split, tmp_path / "undisturbed"))
    assert "cut short or damaged" in caplog.text


@pytest.mark.parametrize(
    ("settings", "epochs", "capped"),
    [
        ({"train.patience": 2, "train.patience_steps": 0}, 3, False),
        ({"train.patience": 2, "train.patience_steps": 7}, 8, False),
        ({"train.patience": 2, "train.patience_steps": 7, "train.epochs": 5}, 5, False),
        ({"train.patience": 2, "train.patience_steps": 7, "train.epochs": 2}, 2, True),
    ],
)
def test_patience_has_a_floor_in_steps_and_the_cap_is_marked(split, settings, epochs, capped):
    method = Method("MF", "BPR", settings | {"train.lr": 1e-30})  # one step an epoch, no progress
    trainer = Trainer(method, split.selection.train, 0, Stage.SELECT, CPU)
    choice = trainer.train_until_best(split.selection.validation, lambda history: None)
    assert (choice.best_epoch, len(choice.history), choice.capped) == (1, epochs, capped)


def test_retraining_follows_the_whole_schedule_and_stops_early(split):
    method = Method("MF", "BPR", {"train.epochs": 8, "train.lr": 1, "train.schedule": "linear"})
    trainer, rates = Trainer(method, split.all_training, 0, Stage.FINAL, CPU), []
    trainer.train(7, lambda history: rates.append(trainer.learner.optimiser.param_groups[0]["lr"]))
    assert rates == [1, 1, 1, 1, 1, 0.75, 0.5]


def test_weight_decay_reaches_every_parameter_only_under_that_penalty(split):
    for penalty, decay in [("decay", 0.5), ("batch", 0)]:
        method = Method("pLightGCN", "RCL", {"train.penalty": penalty, "train.l2": 0.5})
        (group,) = Trainer(
            method, split.all_training, 0, Stage.FINAL, CPU
        ).learner.optimiser.param_groups
        assert (group["weight_decay"], len(group["params"])) == (decay, 2)


def test_a_models_hook_and_own_loss_take_part(split):
    trainer = Trainer(Method(f"{PARTS}:Hooked", "CL"), split.all_training, 0, Stage.FINAL, CPU)
    trainer.train(3, lambda history: None)
    assert trainer.model.epochs == 3 and trainer.model.pulled > 0


@pytest.mark.slow
def test_a_model_that_only_scores_pairs_learns(split, tmp_path):
    settings = {"train.lr": 0.03, "train.batch_size": 128, "train.epochs": 15}
    cell = Cell.of(Method(f"{PARTS}:PairScorer", "BPR", settings), split)
    chance = run_cell(Cell.of(Method(f"{PARTS}:Constant"), split), split, tmp_path)["test"]
    assert run_cell(cell, split, tmp_path)["test"]["recall_at_20"] > chance["recall_at_20"] + 0.1


@pytest.mark.parametrize("loss", ["BPR", "RCL"])
def test_an_encoder_that_returns_nan_fails_its_cell(split, tmp_path, loss):
    cell = Cell.of(Method(f"{PARTS}:NotANumber", loss), split)
    with pytest.raises(Diverged):
        run_cell(cell, split, tmp_path)
    assert not cell.folder(tmp_path).finished


def test_a_last_batch_of_one_row_trains(split):
    data = split.all_training
    method = RCL.with_settings({"train.batch_size": len(data.interactions) - 1, "loss.tau": 0.01})
    trainer = Trainer(method, data, 0, Stage.FINAL, CPU)
    trainer.train(2, lambda history: None)
    assert trainer.model.table.isfinite().all()


def test_a_graph_with_no_edges_is_refused():
    with pytest.raises(InputError, match="no edges"):
        TrainingData(Interactions.from_pairs([], [], 3, 3))


def test_the_key_holds_what_moves_the_numbers_and_nothing_else(split, monkeypatch):
    def key(encoder="pLightGCN", loss="CL", settings=None, **options):
        return Cell.of(Method(encoder, loss, settings or {}), split, **options).key

    base = key()
    assert base == key("plightgcn", "RCL", {"loss.gamma": 0.0, "loss.lambda": 0})
    assert base == key(settings={"loss.positives": 9, "encoder.alpha1": 3, "loss.tau": "0.2"})
    assert base == key(dataset="another name", label="another label")
    others = [key(seed=1), key(protocol="paper"), key("LightGCN"), key(settings={"loss.tau": 0.3})]
    monkeypatch.setattr(trainer_module, "REVISION", -1)
    assert len({base, *others, key()}) == 6


def test_other_data_than_the_key_names_is_refused(split, tmp_path):
    with pytest.raises(ValueError, match="key was computed from"):
        run_cell(Cell.of(RCL, split), with_noise_for_test(split), tmp_path)
    other = replace(split.selection, validation=split.test)
    with pytest.raises(ValueError, match="not the data"):
        Cell.of(RCL, split).selection.run(other, tmp_path)


WITHOUT_RAY = """
import json, sys
sys.modules.update(ray=None, mlflow=None, optuna=None)
import torch
from study.datasets import demo
from study.datasets.splits import split_for_ranking
from trainables.cell import Cell, run_cell
from trainables.method import Method
torch.set_num_threads(1)
split = split_for_ranking(demo.generate(60, 80), seed=0)
method = Method("pLightGCN", "RCL", json.loads(sys.argv[2]))
print(json.dumps(run_cell(Cell.of(method, split), split, sys.argv[1])))
"""


@pytest.mark.slow
def test_a_cell_runs_without_ray_or_mlflow_and_gives_the_same_numbers(split, tmp_path):
    command = [sys.executable, "-c", WITHOUT_RAY, tmp_path / "there", json.dumps(QUICK)]
    there = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    here = run_cell(Cell.of(RCL, split), split, tmp_path / "here")
    assert numbers(there) == numbers(here) and there["key"] == here["key"]
