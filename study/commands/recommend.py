"""The `recommend` command. All that can be wrong is found before the refit."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from study.datasets import load_dataset
from study.datasets.dataset import Dataset
from study.datasets.tables.read import read_users
from study.display.console import messages
from study.display.spreadsheet import as_text
from study.execution.inline import training_device
from study.execution.resources import Resources
from study.recommend import outputs
from study.recommend.refit import refit
from study.results.best import choose
from study.results.dataset_identity import is_built_in, name_in_folder
from study.results.folder import Results
from study.results.plans import every_plan
from trainables.errors import InputError
from trainables.storage import names
from trainables.storage.files import replacing


@dataclass(frozen=True)
class Wish:
    """What the user wants from a finished method."""

    method: str | None = None
    """A row's label. By default the row that is best on validation."""
    users: Path | pd.DataFrame | None = None
    """A table of users. By default all users of the log."""
    top: int = 20
    embeddings: bool = False


def recommendations(
    results: Results, dataset: Dataset, wish: Wish, resources: Resources
) -> pa.Table:
    """Choose a finished row, train it on all of the data, and return its lists or its vectors."""
    if wish.embeddings and wish.users is not None:
        raise InputError("--embeddings writes every user and item, so it takes no --users")
    logged = [*dataset.user_ids, *dataset.dropped_user_ids]
    users = logged if wish.users is None else read_users(wish.users, logged)
    outputs.check_size(dataset, users, wish.top)
    chosen = choose(results, dataset, wish.method)
    for line in [*chosen.account, *dataset.notes]:
        messages.print(line)
    if wish.embeddings:
        outputs.check_has_vectors(chosen.method)
    with training_device(resources, chosen.method) as device:
        trainer = refit(chosen, dataset, results.root, device)
        if wish.embeddings:
            return outputs.embeddings(trainer.model, dataset)
        return outputs.lists(trainer.model, trainer.device, dataset, users, wish.top)


def write_recommendations(
    results: Results,
    dataset: Dataset,
    wish: Wish,
    resources: Resources,
    output: Path | None,
) -> None:
    """Write `recommendations` as CSV or Parquet."""
    if output is None:
        name = name_in_folder(dataset, every_plan(results), {})
        ending = "-embeddings.csv" if wish.embeddings else ".csv"
        output = results.root / names.RECOMMENDATIONS / f"{name}{ending}"
    users_files = [wish.users] if isinstance(wish.users, Path) else []
    _check_output(output, [*dataset.files, *users_files])
    table = recommendations(results, dataset, wish, resources)
    with replacing(output) as file:
        if output.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(_for_spreadsheets(table), file)
        else:
            pyarrow.parquet.write_table(table, file, store_schema=False)  # ids as plain text
    messages.print(f"{len(table):,} rows written to {output}")


def only_dataset(results: Results) -> Dataset:
    """Load the folder's only dataset. It must be a built-in one, since results hold no paths."""
    datasets = {plan.dataset for plan in every_plan(results)}
    if len(datasets) != 1 or not all(map(is_built_in, datasets)):
        held = f"; this folder has results for {', '.join(sorted(datasets))}" if datasets else ""
        raise InputError(f"give the data to recommend from, as in --datasets ./log.csv{held}")
    return load_dataset(datasets.pop())


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.suffix.lower() not in (".csv", ".parquet") or output.is_dir():
        raise InputError(f"--output takes a .csv or a .parquet file, not {output}")
    if output.exists() and any(output.samefile(file) for file in inputs if file.exists()):
        raise InputError(f"--output would replace {output}, which this command reads")


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for name, column in columns.items():
        if isinstance(column, pa.DictionaryArray):
            changed = pa.array(map(as_text, column.dictionary.to_pylist()), pa.string())
            columns[name] = pa.DictionaryArray.from_arrays(column.indices, changed)
    return pa.table(columns)
