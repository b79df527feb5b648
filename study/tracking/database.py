"""The embedded SQLite store: where it lives, making it whole, and following a move."""

from pathlib import Path

import sqlalchemy
from mlflow.store.db.utils import _initialize_tables


def sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def prepare(database: Path) -> None:
    """MLflow makes its tables in many steps, and a store left halfway never opens again."""
    if database.exists():
        return
    partial = database.with_name(f".{database.name}.partial")
    for leftover in (partial, Path(f"{partial}-journal"), Path(f"{database}-journal")):
        leftover.unlink(missing_ok=True)
    database.parent.mkdir(parents=True, exist_ok=True)
    engine = sqlalchemy.create_engine(sqlite_uri(partial))
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=OFF"))
    _initialize_tables(engine)
    engine.dispose()
    partial.replace(database)
