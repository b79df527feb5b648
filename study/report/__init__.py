"""Tables and figures, drawn from MLflow alone."""

from collections.abc import Iterable

from study.report import formats
from study.report.scores import runs_frame
from study.report.table import build_table, table_frame
from study.tracking.store import Store
from study.tracking.studies import publish, read_study
from trainables.files import replacing


def report(store: Store, names: Iterable[str]) -> None:
    """Print each study's table, and write its outputs to its folder and its summary run."""
    for name in names:
        record = read_study(store, name)
        if not record.plans:
            continue
        table = build_table(record)
        files = {
            "table.md": formats.markdown(table).encode(),
            "table.tex": formats.latex(table).encode(),
            "table.csv": formats.csv(table_frame(record)),
            "runs.csv": formats.csv(runs_frame(record)),
        }
        formats.show(table)
        folder = store.results.root / name
        for file, content in files.items():
            with replacing(folder / file, durable=False) as handle:
                handle.write(content)
        for file in publish(store, name, files):
            (folder / file).unlink(missing_ok=True)
