"""Loading and splitting a user's log as it grows, and the memory of top-20 lists."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import typer

from benchmarks.timing import alone
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.splits import split_for_ranking
from study.recommend.outputs import lists
from trainables.data import Interactions, TrainingData
from trainables.encoders.collaborative.mf import MF
from trainables.host.device import CPU
from trainables.host.memory import peak_memory_mb

app = typer.Typer(add_completion=False)


def _write_log(file: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    columns = {
        "user": rng.integers(rows // 40, size=rows),
        "item": (rng.random(rows) ** 2 * (rows // 30)).astype(int),
        "time": rng.integers(15 * 10**8, 16 * 10**8, rows).astype("datetime64[s]"),
    }
    pyarrow.csv.write_csv(pa.table(columns), file)


def _load_and_split(file: Path) -> tuple[float, int]:
    started, before = time.perf_counter(), peak_memory_mb()
    split_for_ranking(load_dataset(str(file)), 0)
    return time.perf_counter() - started, peak_memory_mb() - before


@app.command()
def loading(sizes: list[int]) -> None:
    """CSV logs of this many rows, with dates. Memory is that beyond the libraries'."""
    first = None
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            _write_log(Path(folder, "log.csv"), rows)
            seconds, megabytes = alone(_load_and_split, Path(folder, "log.csv"))
        first = first or (seconds, megabytes)
        print(f"{rows:,} rows: {seconds:.1f} s, {seconds / first[0]:.1f} times; ", end="")
        print(f"{megabytes:,} MB, {megabytes / first[1]:.1f} times")


@app.command("lists")
def top_lists(users: int = 50_000, items: int = 90_000) -> None:
    rng = np.random.default_rng(0)
    drawn = rng.integers(users, size=50 * users), rng.integers(items, size=50 * users)
    pairs = Interactions.from_pairs(*drawn, users, items)
    dataset = Dataset(
        "generated", pairs, list(map(str, range(users))), list(map(str, range(items)))
    )
    table = lists(MF(MF.Config(), TrainingData(pairs)), CPU, dataset, None, 20)
    print(f"{len(table):,} rows; the process took {peak_memory_mb():,} MB at most")


if __name__ == "__main__":
    app()
