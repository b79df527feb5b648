"""Tables and figures, drawn from MLflow alone."""

from collections.abc import Iterable
from pathlib import Path

from study.display.console import messages, output
from study.display.names import match_row
from study.report.figures.general import study_figures
from study.report.figures.searches import search_files, winner_lines
from study.report.page import render_page
from study.report.statistics.claims import claims_frame, claims_table, findings
from study.report.tables import formats
from study.report.tables.build import build_table
from study.report.tables.frames import runs_frame, table_frame
from study.tracking.store import Store
from study.tracking.studies import (
    StudyRecord,
    publish,
    publish_page,
    read_figures,
    read_study,
    stored_outputs,
)
from trainables.storage.files import replacing

PAGE = "report.html"


def report(store: Store, names: Iterable[str], against: str | None = None) -> None:
    """Print these studies' tables, write their outputs, and then the page of every study."""
    records = {name: read_study(store, name) for name in sorted(store.runs["study"])}
    records = {name: record for name, record in records.items() if record.plans}
    if against:
        titles = [row["title"] for r in records.values() for p in r.plans for row in p["rows"]]
        match_row("row in --against", against, titles)
        records = {name: record.against(against) for name, record in records.items()}
    for name in filter(records.__contains__, names):
        _show(records[name])
        _write_study(store, records[name])
    restore_outputs(store)
    page = render_page([(record, read_figures(store, name)) for name, record in records.items()])
    _write(store.results.root / PAGE, page)
    publish_page(store, PAGE, page)
    messages.print(f"Every study is on one page: {store.results.root / PAGE}")


def restore_outputs(store: Store) -> None:
    """A store that was rebuilt from the folders has each study's plans, but nothing drawn."""
    for name in store.runs["study"]:
        if not stored_outputs(store, name) and (record := read_study(store, name)).plans:
            publish(store, name, _outputs(record))


def _show(record: StudyRecord) -> None:
    if (table := build_table(record)).blocks:
        formats.show(table)
    if found := findings(record):
        formats.show(claims_table(record, found))
    for line in winner_lines(record):
        output.print(line)


def _outputs(record: StudyRecord) -> dict[str, bytes]:
    return _tables(record) | _claims(record) | study_figures(record) | search_files(record)


def _write_study(store: Store, record: StudyRecord) -> None:
    files, folder = _outputs(record), store.results.root / record.name
    for file, content in files.items():
        _write(folder / file, content)
    for file in publish(store, record.name, files):
        (folder / file).unlink(missing_ok=True)
    messages.print(f"\nWritten to {folder}")


def _write(path: Path, content: bytes) -> None:
    with replacing(path, durable=False) as file:
        file.write(content)


def _tables(record: StudyRecord) -> dict[str, bytes]:
    table = build_table(record)
    if not table.blocks:
        return {}
    return {
        "table.md": formats.markdown(table).encode(),
        "table.tex": formats.latex(table).encode(),
        "table.csv": formats.csv(table_frame(record)),
        "runs.csv": formats.csv(runs_frame(record)),
    }


def _claims(record: StudyRecord) -> dict[str, bytes]:
    if not (found := findings(record)):
        return {}
    return {
        "claims.md": formats.markdown(claims_table(record, found)).encode(),
        "claims.csv": formats.csv(claims_frame(found)),
    }
