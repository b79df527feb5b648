"""Reads the studies from MLflow, draws those that changed, and writes and publishes them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from study.commands.drawn import Drawn, digests_of, drawn_names, last_drawn
from study.commands.tables import show_printout, write_files
from study.commands.view import View
from study.display.console import messages
from study.execution.code import CODE_VERSION
from study.report.figures.styles import Style, styles_of
from study.report.files import TABLE, table_files
from study.report.page.printout import printout_of
from study.report.page.records import Printout
from study.results.folder import Results
from study.results.study_record import StudyRecord
from study.tracking import outputs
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
    view: str


def report(store: Store, names: Iterable[str], view: View | None = None) -> None:
    """Print these studies, redraw whichever changed, and bring the page of every study up to date.

    With a `view`, the named studies are redrawn whether or not they changed.
    """
    drawings, drawn = _drawings(store, view or View()), {}
    for name in filter(drawings.__contains__, names):
        kept = None if view else _unchanged(store, drawings[name])
        printout = kept.page.printout if kept else printout_of(drawings[name].record)
        show_printout(printout)
        drawn[name] = kept or _draw(store, drawings[name], printout, write=True)
        for line in drawn[name].page.not_drawn:
            messages.print(line)
        messages.print(f"\n{'Unchanged in' if kept else 'Written to'} {store.results.root / name}")
    for name in sorted(drawings.keys() - drawn.keys()):
        drawn[name] = _another_study(store, drawings[name])
    _write_page(store, [drawn[name] for name in drawings], always=view is not None)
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


def publish_missing(store: Store, progress: Callable[[str], object] = lambda name: None) -> None:
    """Draw into MLflow each study that it has no files of. `progress` is told each one's name."""
    for name, drawing in _drawings(store, View()).items():
        if not outputs.published_files(store, name):
            progress(name)
            _draw(store, drawing, printout_of(drawing.record), write=False)


def _drawings(store: Store, view: View) -> dict[str, _Drawing]:
    stored = read_studies(store)
    shown = view.apply(stored, store.results)
    styles = styles_of(shown.values())
    options = [view.against, view.metrics, view.figures]
    drawings = {}
    for name, record in stored.items():
        plans = [each for plan in record.plans for each in plan.with_earlier()]
        own = {row.label: styles[row.label] for plan in plans for row in plan.rows}
        version = content_key([record.version, CODE_VERSION, own if _has_figures(record) else {}])
        drawings[name] = _Drawing(
            shown[name], own, version, content_key(options) if any(options) else ""
        )
    return drawings


def _has_figures(record: StudyRecord) -> bool:
    return bool(record.searches) or any(plan.figures for plan in record.plans)


def _unchanged(store: Store, drawing: _Drawing) -> Drawn | None:
    """Return a study's last drawing, if drawing it again would give the files that it has.

    A user's own metric may read anything, so a study that has one is always drawn again.
    """
    name = drawing.record.name
    drawn = last_drawn(store.results, name, drawing.version)
    if drawn is None or drawn.view or drawing.record.own_metrics:
        return None
    if (files := drawn.files_in(store.results.root / name)) is None:
        return None
    if not _is_published(store, drawn):
        outputs.publish(store, name, files, drawn.stamp, files.get(TABLE))
    return drawn


def _is_published(store: Store, drawn: Drawn) -> bool:
    name = drawn.page.name
    is_current = outputs.published_version(store, name) == drawn.stamp
    return is_current and set(outputs.published_files(store, name)) >= set(drawn.digests)


def _another_study(store: Store, drawing: _Drawing) -> Drawn:
    """Return the drawing of a study that was not asked for, redrawing it only if it changed.

    It changes when another study trains a cell that the two share.
    """
    name = drawing.record.name
    drawn = last_drawn(store.results, name, drawing.version)
    if drawn and _is_published(store, drawn) and not drawing.record.own_metrics:
        return drawn
    if drawn := _unchanged(store, drawing):
        return drawn
    messages.print(f"Redrawing {name} for the page")
    folder = store.results.root / name
    # Files that this store did not draw may be all that is left of cells that it never had.
    was_drawn_here = outputs.published_version(store, name) is not None
    may_write = folder.is_dir() and (was_drawn_here or not any(folder.glob("*.*")))
    return _draw(store, drawing, printout_of(drawing.record), write=may_write)


def _draw(store: Store, drawing: _Drawing, printout: Printout, *, write: bool) -> Drawn:
    """Draw a study, publish its files, perhaps write them, and remember what was drawn."""
    from study.report.page.study import study_page

    record, styles, version, view = drawing
    files, left_out = table_files(record), []
    if _has_figures(record):  # Matplotlib is slow to import
        from study.report.figures.files import figure_files, not_drawn

        files |= figure_files(record, styles)
        left_out = not_drawn(record)
    page = study_page(record, printout, files, left_out)
    drawn = Drawn(version=version, view=view, digests=digests_of(files), page=page)
    folder = store.results.root / record.name
    if write:
        write_files(folder, files)
    stale = outputs.publish(store, record.name, files, drawn.stamp, files.get(TABLE))
    if write:
        for name in {*stale, *drawn_names(store.results, record.name)} - files.keys():
            (folder / name).unlink(missing_ok=True)
    drawn.save(store.results)
    return drawn


def _write_page(store: Store, studies: Sequence[Drawn], *, always: bool) -> None:
    """Write and publish the page, unless it already shows these very drawings."""
    file = store.results.root / PAGE
    version = content_key([[each.stamp, each.digests] for each in studies])
    page = file.read_bytes() if file.exists() else b""
    if always or version.encode() not in page:
        from study.report.page.render import render_page

        page = render_page([each.page for each in studies], version)
        write_files(store.results.root, {PAGE: page})
    outputs.publish_page(store, page)
