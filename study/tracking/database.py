"""The embedded SQLite store: where it lives, making it whole, and following a move."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import platformdirs
import psutil
import sqlalchemy
from mlflow.store.db.utils import _initialize_tables

from trainables.storage.files import content_key

OURS = "recstudy"
"""The tag on the experiments that we made."""

_NETWORK_FILESYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "9p", "lustre", "gpfs", "beegfs", "ceph", "glusterfs"),
    *("panfs", "wekafs", "fuse."),
)


def on_network(path: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(_NETWORK_FILESYSTEMS)


def default_file(results: Path) -> Path:
    """SQLite's locks are unsafe on a network mount. The store is a mirror, so any disk will do."""
    if not on_network(results):
        return results / "mlflow.db"
    cache = platformdirs.user_cache_path("recstudy-stores")
    if on_network(cache):
        cache = Path(tempfile.gettempdir(), f"recstudy-stores-{os.getuid()}")
    return cache / content_key(str(results)) / "mlflow.db"


def artifact_folder(database: Path) -> Path:
    return database.with_name("artifacts")


def sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def prepare(database: Path) -> None:
    if not database.exists():
        _create(database)
    _follow_move(database)


def _create(database: Path) -> None:
    """MLflow makes its tables in many steps, and a store left halfway never opens again."""
    partial = database.with_name(f".{database.name}.partial")
    for leftover in (partial, Path(f"{partial}-journal"), Path(f"{database}-journal")):
        leftover.unlink(missing_ok=True)
    database.parent.mkdir(parents=True, exist_ok=True)
    engine = sqlalchemy.create_engine(sqlite_uri(partial))
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=OFF"))
    _initialize_tables(engine)
    engine.dispose()
    partial.replace(database)


def _follow_move(database: Path) -> None:
    """MLflow stores where artifacts lie as absolute paths, and has no call that changes them."""
    moved = """SELECT experiment_id FROM experiments JOIN experiment_tags USING (experiment_id)
        WHERE key = :ours AND artifact_location != :root"""
    values = {"ours": OURS, "root": artifact_folder(database).as_uri()}
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        for (experiment,) in connection.execute(moved, values).fetchall():
            for statement in [
                "UPDATE runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'",
                "UPDATE experiments SET artifact_location = :root",
            ]:
                connection.execute(
                    f"{statement} WHERE experiment_id = :id", values | {"id": experiment}
                )
