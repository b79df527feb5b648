"""Reads the studies from MLflow, draws them, and writes and publishes what was drawn."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn, Self

from study.commands.tables import show_study, write_files
from study.commands.view import View
from study.display.console import messages
from study.report.figures.files import figure_files, not_drawn
from study.report.figures.styles import Style, styles_of
from study.report.files import TABLE, table_files
from study.report.page import render_page
from study.results.folder import FolderInUse, Results
from study.results.study_record import StudyRecord
from study.tracking import outputs, ui
from study.tracking.mirror import mirror_all, opened
from study.tracking.store import Store
from study.tracking.studies import read_studies
from trainables.errors import InputError
from trainables.storage.files import content_key
from trainables.storage.names import PAGE


class _Drawing(NamedTuple):
    """A study to draw, with its methods' styles and a hash of all that its files depend on."""

    record: StudyRecord
    styles: dict[str, Style]
    version: str

    @classmethod
    def of(cls, shown: StudyRecord, stored: StudyRecord, styles: Mapping[str, Style]) -> Self:
        plans = [each for plan in stored.plans for each in plan.with_earlier()]
        own = {row.label: styles[row.label] for plan in plans for row in plan.rows}
        has_figures = stored.searches or any(plan.figures for plan in stored.plans)
        return cls(shown, own, content_key([stored.version, own if has_figures else {}]))


def report(store: Store, names: Iterable[str], view: View | None = None) -> None:
    """Print and redraw these studies, and then write the page of every study."""
    stored = read_studies(store)
    studies = (view or View()).apply(stored, store.results)
    styles = styles_of(studies.values())
    figures = {}
    for name in filter(studies.__contains__, names):
        show_study(studies[name])
        drawing = _Drawing.of(studies[name], stored[name], styles)
        figures[name] = _draw(store, drawing, write=True)
        for line in not_drawn(studies[name]):
            messages.print(line)
        messages.print(f"\nWritten to {store.results.root / name}")
    for name in sorted(studies.keys() - figures.keys()):
        drawing = _Drawing.of(studies[name], stored[name], styles)
        figures[name] = _figures_of_another_study(store, drawing)
    page = render_page([(record, figures[name]) for name, record in studies.items()])
    write_files(store.results.root, {PAGE: page})
    outputs.publish_page(store, page)
    messages.print(f"Every study is on one page: {store.results.root / PAGE}")


def redraw(
    results: Results,
    tracking_uri: str | None = None,
    against: str | None = None,
    metrics: Sequence[str] = (),
    figures: Sequence[str] = (),
) -> None:
    """Run the `report` command: bring MLflow up to date, and redraw every study from it."""
    with opened(results, tracking_uri) as store:
        mirror_all(store)
        if not store.runs["study"]:
            raise InputError(f"{results.root} holds no study; run one first")
        report(store, sorted(store.runs["study"]), View(against, metrics, figures))


def studies_in_mlflow(results: Results, metrics: Sequence[str] = ()) -> dict[str, StudyRecord]:
    """Bring the folder's own MLflow store up to date, and read every study from it."""
    with opened(results, None) as store:
        mirror_all(store)
        return View(metrics=metrics).apply(read_studies(store), results)


def open_ui(results: Results, port: int) -> NoReturn:
    """Run the `ui` command. A store that was rebuilt from the folders first gets its tables."""
    ui.check_port(port)
    with suppress(FolderInUse), opened(results, None) as store:  # else a study keeps it current
        mirror_all(store)
        studies = View().apply(read_studies(store), results)
        styles = styles_of(studies.values())
        for name, record in studies.items():
            if not outputs.published_files(store, name):
                _draw(store, _Drawing.of(record, record, styles), write=False)
    ui.serve(results, port)


def _draw(store: Store, drawing: _Drawing, *, write: bool) -> dict[str, bytes]:
    """Draw a study, publish its files and perhaps write them. Return what the page shows."""
    record, styles, version = drawing
    files = table_files(record) | figure_files(record, styles)
    folder = store.results.root / record.name
    if write:
        write_files(folder, files)
    stale = outputs.publish(store, record.name, files, version, files.get(TABLE))
    if write:
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    return {name: files[name] for name in _pictures(files)}


def _figures_of_another_study(store: Store, drawing: _Drawing) -> dict[str, bytes]:
    """Return the pictures of a study that was not asked for, redrawing it only if it changed.

    It changes when another study trains a cell that the two share.
    """
    record, _, version = drawing
    folder = store.results.root / record.name
    published = outputs.published_files(store, record.name)
    files = [folder / name for name in _pictures(published)]
    drawn_from = outputs.published_version(store, record.name)
    if published and drawn_from == version and all(file.is_file() for file in files):
        return {file.name: file.read_bytes() for file in files}
    messages.print(f"Redrawing {record.name} for the page")
    # Files that this store did not draw may be all that is left of cells that it never had.
    may_write = folder.is_dir() and (drawn_from is not None or not any(folder.glob("*.*")))
    return _draw(store, drawing, write=may_write)


def _pictures(names: Iterable[str]) -> list[str]:
    """Return the names of the PNG files and of their captions."""
    return [name for name in names if name.endswith((".png", ".txt"))]
