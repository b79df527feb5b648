"""The `recommend` command. All that can be wrong is found before the refit."""

from collections.abc import Iterator
from contextlib import contextmanager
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
from study.recommend.histories import read_histories
from study.recommend.refit import refit
from study.results.best import Refit, choose
from study.results.dataset_identity import is_built_in, name_in_folder
from study.results.folder import Results
from study.results.plans import every_plan
from trainables.errors import Diverged, Fault, InputError, describe_error
from trainables.storage import names
from trainables.storage.files import replacing
from trainables.training.trainer import Trainer


@dataclass(frozen=True)
class Wish:
    """What the user wants from a finished method."""

    method: str | None = None
    """A row's label. By default the row that is best on validation."""
    users: Path | pd.DataFrame | None = None
    """A table of users. By default all users of the log."""
    top: int = 20
    embeddings: bool = False
    history: Path | pd.DataFrame | None = None
    """The rows of users who were not in the log."""
    history_columns: str | None = None
    similar: bool = False

    def __post_init__(self) -> None:
        if len(self.asked) > 1:
            first, second, *_ = self.asked
            raise InputError(f"--{first} and --{second} ask for different tables; give one of them")
        if self.history_columns and self.history is None:
            raise InputError("--history-columns needs --history")

    @property
    def asked(self) -> list[str]:
        """The options that were given, of those that say which table to write."""
        given = {
            "embeddings": self.embeddings,
            "similar": self.similar,
            "history": self.history is not None,
            "users": self.users is not None,
        }
        return [option for option, is_given in given.items() if is_given]


def recommendations(
    results: Results, dataset: Dataset, wish: Wish, resources: Resources
) -> pa.Table:
    """Choose a finished row, train it on all of the data, and return its lists or its vectors."""
    users, histories = outputs.logged_users(dataset), None
    if wish.users is not None:
        users = read_users(wish.users, users)
    chosen = chosen_row(results, dataset, wish.method)
    if wish.history is not None:
        with_order = chosen.method.uses_order
        histories = read_histories(wish.history, dataset, wish.history_columns, with_order)
        users = histories.users
        for note in histories.notes:
            messages.print(note)
    outputs.check_size(dataset, dataset.item_ids if wish.similar else users, wish.top)
    if wish.embeddings:
        outputs.check_has_vectors(chosen.method)
    elif histories or wish.similar:
        outputs.check_portable(chosen.method, f"cannot serve --{wish.asked[0]}")
    with refitted(chosen, dataset, results, resources) as trainer:
        if wish.embeddings:
            return outputs.embeddings(trainer.model, dataset)
        recommender = outputs.recommender(trainer, dataset)
        if histories:
            return outputs.lists_for(recommender, dataset, histories, wish.top)
        if wish.similar:
            return outputs.neighbours(recommender, dataset, wish.top)
        return outputs.lists(recommender, dataset, users, wish.top)


def chosen_row(results: Results, dataset: Dataset, label: str | None) -> Refit:
    """Choose the row to refit, and tell the user which it is."""
    chosen = choose(results, dataset, label)
    for line in [*chosen.account, *dataset.notes]:
        messages.print(line)
    return chosen


@contextmanager
def refitted(
    chosen: Refit, dataset: Dataset, results: Results, resources: Resources
) -> Iterator[Trainer]:
    """Yield the trained model's trainer. An error in a plug-in is reported with its own line."""
    method = chosen.method
    with training_device(resources, method) as device:
        trainer = refit(chosen, dataset, results.root, device)
        try:
            yield trainer
        except (InputError, Diverged):
            raise
        except Exception as error:
            cause = describe_error(error, method.plugin_files)
            raise Fault(f"{method.name} failed with {cause}") from error


def default_output(results: Results, dataset: Dataset, ending: str) -> Path:
    """Return the place in the results folder for what is written of this dataset."""
    name = name_in_folder(dataset, every_plan(results), {})
    return results.root / names.RECOMMENDATIONS / f"{name}{ending}"


def write_recommendations(
    results: Results,
    dataset: Dataset,
    wish: Wish,
    resources: Resources,
    output: Path | None,
) -> None:
    """Write `recommendations` as CSV or Parquet."""
    if output is None:
        kind = "".join(f"-{option}" for option in wish.asked if option != "users")
        output = default_output(results, dataset, f"{kind}.csv")
    given = [file for file in (wish.users, wish.history) if isinstance(file, Path)]
    _check_output(output, [*dataset.files, *given])
    table = recommendations(results, dataset, wish, resources)
    with replacing(output) as file:
        if output.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(_for_spreadsheets(table), file)
        else:
            pyarrow.parquet.write_table(table, file, store_schema=False)  # ids as plain text
    messages.print(f"{len(table):,} rows written to {output}")


def dataset_of(results: Results, reference: str | None, columns: str | None) -> Dataset:
    """Load the named dataset, or else the folder's only one.

    That must be a built-in one, since results hold no paths.
    """
    if reference:
        return load_dataset(reference, columns)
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
