"""Prints a study's tables and writes its files. Nothing here needs MLflow or Matplotlib."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from study.commands.view import View
from study.display.console import messages, output
from study.report.files import TABLE, table_files
from study.report.statistics.claims import claims_table, findings
from study.report.tables import formats
from study.report.tables.build import build_table
from study.report.tables.trials import row_searches, winner_lines
from study.results.folder import Results
from study.results.study_record import StudyRecord, studies_in_folder
from trainables.storage.files import replacing


def report_without_mlflow(results: Results, names: Iterable[str]) -> None:
    """Print and write these studies' tables, from the results folder's own files."""
    studies = View().apply(studies_in_folder(results), results)
    for name in filter(studies.__contains__, names):
        show_study(studies[name])
        write_files(results.root / name, table_files(studies[name]))
        messages.print(f"\nWritten to {results.root / name}")


def show_study(record: StudyRecord) -> None:
    """Print a study's scores, verdicts and winners, except rows that have a later version."""
    table = build_table(record)
    if shown := [section for section in table.sections if not section.superseded]:
        formats.show(replace(table, sections=shown))
    if hidden := sum(len(section.rows) for section in table.sections if section.superseded):
        output.print(f"\nEarlier versions of these rows, in {TABLE}: {hidden}", style="dim")
    if found := findings(record):
        formats.show(claims_table(record, found))
    for line in winner_lines(row_searches(record)):
        output.print(line)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file whole into `folder`."""
    for name, content in files.items():
        with replacing(folder / name, durable=False) as file:
            file.write(content)
