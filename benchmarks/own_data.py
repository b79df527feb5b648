"""Loading a user's log in each container as it grows, and the memory of top-20 lists."""

import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
import typer

from benchmarks.timing import alone
from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.recommend.outputs import lists, recommender
from trainables.data import Interactions, TrainingData
from trainables.errors import InputError
from trainables.host.device import CPU
from trainables.host.memory import peak_memory_mb
from trainables.method import Method
from trainables.training.trainer import Stage, Trainer

app = typer.Typer(add_completion=False)
MOST_SHEET_ROWS = 1_000_000


def _log(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "user": rng.integers(rows // 40, size=rows),
            "item": (rng.random(rows) ** 2 * (rows // 30)).astype(int),
            "time": rng.integers(15 * 10**8, 16 * 10**8, rows).astype("datetime64[s]"),
        }
    )


def _write_quoted(log: pa.Table, file: Path) -> None:
    pyarrow.csv.write_csv(log, file, pyarrow.csv.WriteOptions(quoting_style="all_valid"))


def _write_text_ids(log: pa.Table, file: Path) -> None:
    ids = {
        n: pc.binary_join_element_wise(n, log[n].cast(pa.string()), "-") for n in ("user", "item")
    }
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(ids | {"time": log["time"]}), file, options)


def _write_utf16(log: pa.Table, file: Path) -> None:
    pyarrow.csv.write_csv(log, file)
    file.write_text(file.read_text(), "utf-16")


def _write_zip(log: pa.Table, file: Path) -> None:
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("log.csv", "w") as member,
    ):
        pyarrow.csv.write_csv(log, member)


def _write_parts(log: pa.Table, folder: Path) -> None:
    folder.mkdir()
    for number, part in enumerate(log.to_batches(len(log) // 8)):
        pyarrow.csv.write_csv(part, folder / f"part-{number:05}.csv")


def _write_json_lines(log: pa.Table, file: Path) -> None:
    for part in log.set_column(2, "time", log["time"].cast(pa.string())).to_batches(10**6):
        part.to_pandas().to_json(file, orient="records", lines=True, mode="a")


def _write_npz(log: pa.Table, file: Path) -> None:
    places = log["user"].to_numpy(), log["item"].to_numpy()
    scipy.sparse.save_npz(file, scipy.sparse.csr_array((np.ones(len(log), np.int8), places)))


def _write_workbook(log: pa.Table, file: Path) -> None:
    log.to_pandas().to_excel(file, index=False, engine="xlsxwriter")


WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "log.csv": pyarrow.csv.write_csv,
    "text-ids.csv": _write_text_ids,
    "quoted.csv": _write_quoted,
    "utf-16.csv": _write_utf16,
    "log.zip": _write_zip,
    "parts": _write_parts,
    "log.parquet": pyarrow.parquet.write_table,
    "log.jsonl": _write_json_lines,
    "log.npz": _write_npz,
    "log.xlsx": _write_workbook,
}


def _load(file: Path) -> None:
    try:
        load_dataset(str(file))
    except InputError as error:
        print(error)


def _load_with_arrow(file: Path) -> None:
    """The floor: read the same columns, and factorise the ids as text."""
    ids = dict.fromkeys(["user", "item"], pa.string())
    table = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=ids),
    )
    for name in ids:
        table[name].dictionary_encode()


def _cost(load: Callable[[Path], None], file: Path) -> tuple[float, int]:
    started, before = time.process_time(), peak_memory_mb()
    load(file)
    return time.process_time() - started, peak_memory_mb() - before


@app.command()
def loading(
    sizes: list[int], only: Annotated[list[str] | None, typer.Option(metavar="FILE")] = None
) -> None:
    """Logs of this many rows, with dates: CPU seconds, and the memory beyond the libraries'.

    The sizes of a workbook are scaled down so that the largest fits in a sheet.
    """
    for name in only or WRITERS:
        scale = min(1, MOST_SHEET_ROWS / max(sizes)) if name.endswith("xlsx") else 1
        for rows in (round(size * scale) for size in sizes):
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[name](_log(rows), file := Path(folder, name))
                seconds, megabytes = alone(_cost, _load, file)
                line = f"{name}, {rows:,} rows: {seconds:.2f} s, {megabytes:,} MB"
                if name in ("log.csv", "text-ids.csv", "quoted.csv"):
                    floor, _ = alone(_cost, _load_with_arrow, file)
                    line += f"; {seconds / floor:.2f} times Arrow's {floor:.2f} s"
            print(line, flush=True)


@app.command()
def refusal(rows: int = 200_000_000) -> None:
    """A zip file with more rows than the limit: the cost of refusing it."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "log.zip")
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open("log.csv", "w", force_zip64=True) as member,
        ):
            member.writelines([b"user,item\n", *[b"1,2\n" * 10**6] * (rows // 10**6)])
        seconds, megabytes = alone(_cost, _load, file)
    print(f"{seconds:.2f} s, {megabytes:,} MB")


@app.command("lists")
def top_lists(users: int = 50_000, items: int = 90_000) -> None:
    """The memory of every user's top 20."""
    rng = np.random.default_rng(0)
    drawn = rng.integers(users, size=50 * users), rng.integers(items, size=50 * users)
    pairs = Interactions.from_pairs(*drawn, users, items)
    dataset = Dataset(
        "generated", pairs, list(map(str, range(users))), list(map(str, range(items)))
    )
    trainer = Trainer(Method("MF", "BPR"), TrainingData(pairs), 0, Stage.FINAL, CPU)
    table = lists(recommender(trainer, dataset), dataset, dataset.user_ids, 20)
    print(f"{len(table):,} rows; the process took {peak_memory_mb():,} MB at most")


if __name__ == "__main__":
    app()
