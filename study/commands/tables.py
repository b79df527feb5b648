"""Prints a study's tables and writes its files. Nothing here needs MLflow or Matplotlib."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from study.commands.view import View
from study.display.console import messages, output, print_wrapped
from study.report.files import TABLE, table_files
from study.report.page.printout import printout_of
from study.report.page.records import Printout
from study.report.tables import formats
from study.results.folder import Results
from study.results.study_record import StudyRecord, studies_in_folder
from trainables.storage.files import replacing

_VERDICT_COLOURS = {"holds": "green", "contradicted": "red", "inconclusive": "yellow"}
_VERDICT_WIDTH = len("inconclusive  ")


def report_without_mlflow(results: Results, names: Iterable[str]) -> None:
    """Print and write these studies' tables, from the results folder's own files."""
    studies = View().apply(studies_in_folder(results), results)
    for name in filter(studies.__contains__, names):
        show_study(studies[name])
        write_files(results.root / name, table_files(studies[name]))
        messages.print(f"\nWritten to {results.root / name}")


def show_study(record: StudyRecord) -> None:
    """Print a study's scores, verdicts and winners."""
    show_printout(printout_of(record))


def show_printout(printout: Printout) -> None:
    """Print what was worked out for a study, except rows that have a later version."""
    table = printout.table
    if shown := [section for section in table.sections if not section.superseded]:
        formats.show(replace(table, sections=shown))
    if hidden := sum(len(section.rows) for section in table.sections if section.superseded):
        output.print(f"\nEarlier versions of these rows, in {TABLE}: {hidden}", style="dim")
    _show_claims(printout)
    for line in printout.winners:
        winner, values = line.rsplit("\n", 1)
        print_wrapped(winner)
        print_wrapped(values.strip(), indent=2)


def _show_claims(printout: Printout) -> None:
    claims = [each for each in printout.claims if each.is_planned]
    for dataset in dict.fromkeys(each.dataset for each in claims):
        output.print(f"\nClaims, on {dataset}", style="bold")
        for each in (claim for claim in claims if claim.dataset == dataset):
            colour = _VERDICT_COLOURS.get(each.verdict, "dim")
            print_wrapped(each.claim, indent=_VERDICT_WIDTH, label=Text(each.verdict, colour))
            if each.evidence:
                print_wrapped(f"{each.part}: {each.evidence}", "dim", _VERDICT_WIDTH)
    for note in printout.claim_notes:
        print_wrapped(note, "dim")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write each file whole into `folder`."""
    for name, content in files.items():
        with replacing(folder / name, durable=False) as file:
            file.write(content)
