"""Times our pLightGCN-RCL step and evaluation beside the plain baseline's step."""

import math
from itertools import cycle

import numpy as np
import torch
import typer

from benchmarks.plain import PlainRCL
from benchmarks.timing import median_seconds
from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from trainables.kernels.contrastive import Terms
from trainables.method import Method
from trainables.runtime import provenance, tuned_for_training
from trainables.trainer import Stage, Trainer


def main(dataset: str = "yelp2018", threads: int = 1, rounds: int = 5, device: str = "cpu") -> None:
    torch.set_num_threads(threads)
    on = torch.device(device)
    split = split_for_ranking(load_dataset(dataset), seed=0)
    data = split.all_training
    method = Method("pLightGCN", "RCL", {"train.sampler": "per_user"})
    ours = Trainer(method, data, 0, Stage.FINAL, on)
    loss, settings = ours.loss.config, ours.settings
    terms = Terms(loss.tau, loss.gamma, loss.lambda_, loss.positives)
    plain = PlainRCL(data.interactions, ours.model.table, ours.model.config.layers, terms).to(on)
    optimiser = torch.optim.Adam(plain.parameters(), settings.lr, weight_decay=settings.l2)
    batches = cycle(ours.sampler.epoch(np.random.default_rng(0), on))

    first = next(batches)
    if not math.isclose(ours.objective(first).item(), plain(first).item(), rel_tol=1e-4):
        raise SystemExit("the two implementations disagree, so their times cannot be compared")

    def plain_step() -> None:
        optimiser.zero_grad()
        plain(next(batches)).backward()
        optimiser.step()

    def our_step() -> None:
        ours.model.train()
        ours.step(next(batches))

    # Our allocator settings last as long as the process, so plain PyTorch is timed before them.
    seconds = median_seconds({"plain step": (plain_step, 2)}, rounds)
    with tuned_for_training():
        seconds |= median_seconds(
            {
                "plain step, our allocator": (plain_step, 2),
                "our step": (our_step, 20),
                "our evaluation": (lambda: ours.score(split.test), 1),
            },
            rounds,
        )
    print(dataset, provenance(on)["hardware"])
    print(f"{'':<26}{'ms':>9}{'our steps':>11}{'plain steps':>13}")
    for name, value in seconds.items():
        ratios = f"{value / seconds['our step']:11.1f}{value / seconds['plain step']:13.2f}"
        print(f"{name:<26}{value * 1000:9.1f}{ratios}")


if __name__ == "__main__":
    typer.run(main)
