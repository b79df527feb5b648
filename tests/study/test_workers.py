"""One real Ray, on a machine and with plug-ins that have many faults at once."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import ROOT, start

pytestmark = pytest.mark.slow

FAULTY = Path(__file__).parents[1] / "faulty.py"


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny, empty_store):
    """A grid on one core, under `uv run`, beside an unusable GPU, from a clone that is edited."""
    clone = tmp_path_factory.mktemp("clone")
    for package in ("study", "search_spaces", "trainables"):
        shutil.copytree(ROOT / package, clone / package)
    (clone / "results").mkdir()
    shutil.copy(empty_store, clone / "results")
    losses = [f"{FAULTY}:{name}" for name in ("Leaks", "Sound", "Exits", "Aborts")]
    words = ["grid", "--encoders", "MF", "--losses", ",".join(["BPR", *losses]), "--seeds", 1]
    words += ["--datasets", tiny, "--set", "train.epochs=2"]
    env = {
        "PYTHONPATH": str(clone),
        "PROCESS_LOG": str(clone),
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "CUDA_VISIBLE_DEVICES": "99",
    }
    one_core = []
    if shutil.which("taskset"):
        one_core = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    # Ray looks for an ancestor process called `uv run`, and would then start its workers by uv.
    (clone / "run").write_text('"$@"; exit $?')
    under_uv = ["bash", "-c", 'exec -a uv bash run "$@"', "bash"]
    process = start(*words, cwd=clone, env=env, prefix=[*one_core, *under_uv])
    assert any("cells to train" in line for line in process.stderr)
    with (clone / "trainables/losses/bpr.py").open("a") as file:
        file.write("\nBPR.forward = lambda *arguments: 1 / 0\n")
    (clone / "study/execution/capacity.py").write_text("raise SystemError")
    err = process.stderr.read()
    process.communicate()
    cells = [json.loads(file.read_text()) for file in clone.glob("results/cells/*/result.json")]
    return SimpleNamespace(
        status=process.returncode,
        err=err,
        outcomes=dict(re.findall(r"^\[\d/5\] tiny MF-(\w+) seed 0: (.*)", err, re.MULTILINE)),
        cells={cell["method"].removeprefix("MF-"): cell for cell in cells},
        clone=clone,
        is_confined=bool(one_core),
    )


def test_the_sound_cells_finish_and_the_status_is_1(study):
    assert study.status == 1 and "Traceback" not in study.err, study.err
    assert len(study.outcomes) == 5 and set(study.cells) == {"BPR", "Leaks", "Sound"}, study.err


def test_workers_run_the_code_that_the_command_started_with(study):
    assert study.outcomes["BPR"].startswith("done")


def test_a_gpu_that_torch_cannot_use_is_left_alone_with_one_line(study):
    assert study.err.count("training on the CPU, since torch cannot use the GPU: ") == 1
    assert {cell["hardware"]["device"] for cell in study.cells.values()} == {"cpu"}


def test_one_core_runs_one_cell_at_a_time(study):
    if not study.is_confined:
        pytest.skip("needs taskset")
    _, *times, _ = [
        cell[moment]
        for cell in sorted(study.cells.values(), key=lambda cell: cell["started"])
        for moment in ("started", "finished")
    ]
    assert times == sorted(times)


def test_an_exit_and_a_signal_are_named_with_their_line(study):
    for loss, cause in [("Exits", "SystemExit"), ("Aborts", "SIGABRT")]:
        assert re.match(rf"failed with faulty.py, line \d+: {cause}", study.outcomes[loss])
    assert study.err.count("its worker died") == 1  # a signal gets one more try
    assert "raylet" not in study.err


def test_a_worker_that_has_leaked_is_replaced(study):
    leaks, sound = study.cells["Leaks"], study.cells["Sound"]
    assert leaks["finished"] < sound["started"]
    assert sound["peak_memory_mb"] < leaks["peak_memory_mb"] - 250
    assert (study.clone / "Leaks").read_text() != (study.clone / "Sound").read_text()
