"""The graph encoders that docs/own-methods.md prints, beside the built-in LightGCN."""

import re
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import typer

from study.datasets import load_dataset
from trainables.data import TrainingData
from trainables.host.device import CPU
from trainables.host.runtime import tuned_for_training
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

PAGE = Path(__file__).parents[1] / "docs/own-methods.md"


def printed_encoders(folder: Path) -> dict[str, str]:
    """Save each class that the page prints in a file of its own, and return their plug-in names."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        (name,) = re.findall(r"^class (\w+)", code, re.MULTILINE)
        (folder / f"{name}.py").write_text(code)
        names[name] = f"{folder / name}.py:{name}"
    return names


def main(dataset: str = "yelp2018", steps: int = 30) -> None:
    """Print each encoder's median CPU time for a BPR step with 3 layers. They take turns."""
    torch.set_num_threads(1)
    data = TrainingData(load_dataset(dataset).positives)
    with tempfile.TemporaryDirectory() as folder:
        printed = printed_encoders(Path(folder))
        learners = {}
        for name in ("LightGCN", "MyLightGCN", "NoisyGCN"):
            method = Method(printed.get(name, name), "BPR", {"encoder.layers": 3})
            learners[name] = Trainer(method, data, 0, Stage.FINAL, CPU).learner
    seconds: dict[str, list[float]] = {name: [] for name in learners}
    batches = learners["LightGCN"].sampler.epoch(np.random.default_rng(0), CPU)
    with tuned_for_training():
        for batch in islice(batches, steps):
            for name, learner in learners.items():
                started = time.process_time()
                learner.step(batch)
                seconds[name].append(time.process_time() - started)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median * 1000:.0f} ms, {median / medians['LightGCN']:.2f} of LightGCN's")


if __name__ == "__main__":
    typer.run(main)
