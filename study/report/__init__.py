"""Tables and figures, drawn from MLflow alone."""

from collections.abc import Iterable

from study.console import messages, output
from study.report import formats
from study.report.figures import study_figures
from study.report.scores import runs_frame
from study.report.searches import search_files, winner_lines
from study.report.table import build_table, table_frame
from study.tracking.store import Store
from study.tracking.studies import StudyRecord, publish, read_study
from trainables.files import replacing


def report(store: Store, names: Iterable[str]) -> None:
    """Print each study's table, and write its outputs to its folder and its summary run."""
    for name in names:
        record = read_study(store, name)
        if not record.plans:
            continue
        files = _tables(record) | study_figures(record) | search_files(record)
        for line in winner_lines(record):
            output.print(line)
        folder = store.results.root / name
        for file, content in files.items():
            with replacing(folder / file, durable=False) as handle:
                handle.write(content)
        for file in publish(store, name, files):
            (folder / file).unlink(missing_ok=True)
        messages.print(f"\nWritten to {folder}")


def _tables(record: StudyRecord) -> dict[str, bytes]:
    table = build_table(record)
    if not table.blocks:
        return {}
    formats.show(table)
    return {
        "table.md": formats.markdown(table).encode(),
        "table.tex": formats.latex(table).encode(),
        "table.csv": formats.csv(table_frame(record)),
        "runs.csv": formats.csv(runs_frame(record)),
    }
