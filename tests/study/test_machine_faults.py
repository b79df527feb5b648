"""What a fault of the machine, or of a plug-in, does to the other cells and to a search."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from study import api
from study.execution import submit

pytestmark = pytest.mark.slow

FAULTY = Path(__file__).parents[1] / "faulty.py"


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("study.report.figures.searches.render", lambda name, chart: {})


def with_losses(command, *names):
    losses = ",".join(f"{FAULTY}:{name}" for name in names)
    return [command, "--encoders", "MF", "--losses", losses, "--seeds", 1]


def states(results):
    return pd.read_csv(results / "search/trials.csv").state.tolist()


def test_a_plugin_that_exits_fails_only_its_own_cell(quick, results):
    done = quick(*with_losses("grid", "Exits", "Sound"), status=1)
    assert "faulty.py, line" in done.err and "SystemExit" in done.err
    assert len(list(results.glob("cells/*/result.json"))) == 1


def test_a_leak_is_not_charged_to_later_cells(quick, results):
    quick(*with_losses("grid", "Leaks"), "--seeds", 3, "--validation-only")
    for module in list(sys.modules.values()):
        vars(module).get("LEAKED", []).clear()
    cells = [json.loads(file.read_text()) for file in results.glob("cells/*/result.json")]
    first, *later = [cell["peak_memory_mb"] for cell in sorted(cells, key=lambda c: c["seed"])]
    assert len(later) == 2 and max(later) < first + 100


def test_a_machine_that_fails_every_trial_twice_does_not_ruin_the_search(
    quick, results, monkeypatch
):
    words = [*with_losses("search", "OnABadMachine"), "--trials", 3]
    for fault in ("Torch not compiled with CUDA enabled", "CUDA error: out of memory"):
        monkeypatch.setenv("FAULT", fault)
        quick(*words, status=1)
    monkeypatch.delenv("FAULT")
    done = quick(*words)
    assert "3 trials to run" in done.err and " won" in done.out
    assert "failed" not in states(results)


def test_a_trial_that_cannot_fit_fails_on_the_second_command_and_another_wins(quick, results):
    words = [*with_losses("search", "LargeByDefault"), "--trials", 3]
    quick(*words, status=1)
    done = quick(*words)
    assert "1 trials to run" in done.err and " won" in done.out
    assert states(results)[0] == "failed"
    assert "0 trials to run" in quick(*words).err


def test_training_inline_leaves_the_callers_threads_alone(tiny, results):
    torch.set_num_threads(2)
    try:
        api.run(["MF+BPR"], tiny, {"train.epochs": 1}, seeds=1, inline=True, results=results)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    (cell,) = results.glob("cells/*/result.json")
    assert json.loads(cell.read_text())["hardware"]["threads"] == 1


@pytest.mark.parametrize("dataset", ["plays.csv", "shop"])
def test_submit_refuses_a_dataset_in_the_current_folder(cli, tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    words = ["ablation", "--results", "/shared", "--datasets", f"yelp2018,{dataset}"]
    done = cli("submit", "--address", "http://127.0.0.1:1", "--", *words)
    assert done.status == 2 and f"'{dataset}' is relative" in done.err


def test_a_trial_that_passed_the_time_limit_runs_again_without_it(quick, monkeypatch):
    words = [*with_losses("search", "Hangs"), "--trials", 1]
    done = quick(*words, "--time-limit", 0.02, status=1)
    assert "TimeLimit: it ran for longer than its time limit" in done.err
    monkeypatch.setenv("HANG_SECONDS", "0")
    assert "1 trials to run" in quick(*words).err


def test_a_ray_that_gives_up_starting_is_one_line(cli, tiny, results, monkeypatch):
    def give_up(*arguments, **options):
        raise Exception("The current node timed out during startup. This could happen because")

    monkeypatch.setattr("ray.init", give_up)
    done = cli("grid", "--encoders", "Popularity", "--datasets", tiny, "--results", results)
    assert done.status == 1 and "Ray did not start (The current node timed out" in done.err


def test_submit_sends_a_users_metric(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def spread(lists): ...")
    (tmp_path / "job").mkdir()
    submit._stage(tmp_path / "job", [], {"study": "ablation", "metrics": ["mine.py:spread"]})
    assert len(list((tmp_path / "job").rglob("mine.py"))) == 1
