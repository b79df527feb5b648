"""The `recommend` command: all that can be wrong is found before the refit."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from study.datasets import demo, load_dataset
from study.datasets.catalogue import CATALOGUE
from study.datasets.tables.read import read_users
from study.display.console import messages
from study.display.spreadsheet import as_text
from study.recommend import outputs as tables
from study.results.best import choose, plans_in
from study.results.folder import Results
from trainables.errors import InputError
from trainables.storage.files import replacing


def write_recommendations(
    results: Results,
    reference: str | None,
    method: str | None,
    users_file: Path | None,
    top: int,
    embeddings: bool,
    output: Path | None,
) -> None:
    dataset = load_dataset(reference or _only_dataset(results))
    ending = "-embeddings.csv" if embeddings else ".csv"
    output = output or results.root / "recommendations" / f"{dataset.name}{ending}"
    _check_output(output, [*dataset.files, *filter(None, [users_file])])
    if embeddings and users_file:
        raise InputError("--embeddings writes every user and item, so it takes no --users")
    users = read_users(users_file) if users_file else None
    tables.check_size(dataset, users, top)
    choice = choose(results, dataset, method)
    if embeddings:
        tables.check_has_vectors(choice)
    model = tables.refit(choice, dataset, results.root)
    table = (
        tables.embeddings(model, dataset)
        if embeddings
        else tables.lists(model, dataset, users, top)
    )
    with replacing(output) as file:
        if output.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(_for_spreadsheets(table), file)
        else:
            pyarrow.parquet.write_table(table, file, store_schema=False)  # ids as plain text
    messages.print(f"{len(table):,} rows written to {output}")


def _only_dataset(results: Results) -> str:
    names = {plan["dataset"] for plan in plans_in(results)}
    if len(names) != 1 or not names <= {demo.NAME, *CATALOGUE}:
        held = f"; this folder has results for {', '.join(sorted(names))}" if names else ""
        raise InputError(f"give the data to recommend from, as in --datasets ./log.csv{held}")
    return names.pop()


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
