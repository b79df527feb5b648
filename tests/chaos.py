"""Kills a study at random moments until it finishes.

The suite runs a short version. `python -m tests.chaos` runs twenty kills on the demo.
"""

import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.servers import kill_tree
from tests.support import mlflow_runs, start, wait_until


def _workers(driver):
    found = []
    for child in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if "ImplicitFunc" in " ".join(child.cmdline()) else []
    return found


def _progress(results):
    with suppress(FileNotFoundError):
        return {file: file.stat().st_mtime_ns for file in results.glob("*/*/checkpoint.pt")}
    return None


def run_with_kills(words, results, targets, seed, spread=0.2, during_start_up=0.0):
    """Returns how many kills hit a study that was still running."""
    rng, driver, kills, orphans = random.Random(seed), None, 0, []
    for target in targets:
        driver = driver or start(*words, "--results", results)
        if target != "worker" and rng.random() < during_start_up:
            time.sleep(rng.uniform(1, 20))
        else:
            before = _progress(results)
            wait_until(lambda: _progress(results) != before and _workers(driver), driver)  # noqa: B023
            time.sleep(rng.uniform(0, spread))
        kills += driver.poll() is None
        if target == "worker":
            rng.choice(_workers(driver)).kill()
            continue
        orphans += psutil.Process(driver.pid).children(recursive=True)
        if target == "everything":
            kill_tree(driver)
        driver.kill()
        driver.wait()
        driver = None
    driver = driver or start(*words, "--results", results)
    _, err = driver.communicate()
    for orphan in orphans:  # Ray's agents take a minute to notice
        with suppress(psutil.NoSuchProcess):
            orphan.kill()
    assert driver.returncode == 0, err
    return kills


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    targets = random.Random(seed).choices(["worker", "driver", "everything"], k=20)
    with tempfile.TemporaryDirectory() as folder:
        killed, calm = Path(folder, "killed"), Path(folder, "calm")
        # One trial at a time, or the others would finish the study while one is being killed.
        words = ["ablation", "--parallel", 1]
        kills = run_with_kills(words, killed, targets, seed, 2.5, during_start_up=0.3)
        start("ablation", "--inline", "--results", calm).communicate()
        tables = [(each / "ablation/runs.csv").read_text() for each in (killed, calm)]
        statuses = [run.info.status for run in mlflow_runs(killed)]
    print(f"{kills} kills ({', '.join(targets)}); {len(statuses)} MLflow runs: {set(statuses)}")
    assert tables[0] == tables[1] and statuses == ["FINISHED"] * 21
    print("the tables are the same")
