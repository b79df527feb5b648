"""The embedded SQLite store: where it lives, making it whole, and following a move.

This is the only module that uses private parts of MLflow. tests/study/test_tracking.py guards them.
"""

import functools
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import platformdirs
import psutil
import sqlalchemy
from alembic.util import CommandError
from mlflow.store.db.utils import (
    _get_latest_schema_revision,
    _get_schema_version,
    _initialize_tables,
    _upgrade_db,
)

from trainables.errors import InputError
from trainables.storage import names
from trainables.storage.files import content_key

OURS = "recstudy"
"""The tag on the experiments that we made."""

_NETWORK_FILESYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "9p", "lustre", "gpfs", "beegfs", "ceph", "glusterfs"),
    *("panfs", "wekafs", "fuse."),
)


def on_network(path: Path) -> bool:
    """Return whether a path lies on a network mount."""
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(_NETWORK_FILESYSTEMS)


def default_file(results: Path) -> Path:
    """Return where a results folder's own store lies: in it, or else on a local disk.

    SQLite's locks are unsafe on a network mount. The store is a mirror, so any disk will do.
    """
    if not on_network(results):
        return results / names.DATABASE
    cache = platformdirs.user_cache_path("recstudy-stores")
    if on_network(cache):
        cache = Path(tempfile.gettempdir(), f"recstudy-stores-{os.getuid()}")
    return cache / content_key(str(results)) / names.DATABASE


def artifact_folder(database: Path) -> Path:
    """Return where an embedded store keeps its artifacts."""
    return database.with_name(names.ARTIFACTS)


def sqlite_uri(database: Path) -> str:
    """Return the tracking URI of an embedded store."""
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def prepare(database: Path) -> None:
    """Create the store, or bring it up to the installed MLflow's schema and to its new place."""
    if not database.exists() or _schema_of(database) != _installed_schema():
        _migrate(database)
    _follow_move(database)


@functools.cache
def _installed_schema() -> str:
    return _get_latest_schema_revision()


def _schema_of(database: Path) -> str | None:
    engine = sqlalchemy.create_engine(sqlite_uri(database), poolclass=sqlalchemy.NullPool)
    return _get_schema_version(engine)


def _migrate(database: Path) -> None:
    """Make or upgrade the tables in a copy, since a store that is left halfway never opens."""
    partial, journal = database.with_name(f".{database.name}.partial"), Path(f"{database}-journal")
    for leftover in (partial, Path(f"{partial}-journal")):
        leftover.unlink(missing_ok=True)
    database.parent.mkdir(parents=True, exist_ok=True)
    engine = sqlalchemy.create_engine(sqlite_uri(partial), poolclass=sqlalchemy.NullPool)
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=OFF"))
    try:
        if database.exists():
            shutil.copy(database, partial)
        if _get_schema_version(engine):
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        journal.unlink(missing_ok=True)
        partial.replace(database)
    except CommandError as error:
        raise InputError(
            f"a newer MLflow wrote {database}; upgrade MLflow, or delete it and it is rebuilt"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _follow_move(database: Path) -> None:
    """Point our runs at the artifacts beside the store.

    MLflow records those places as absolute paths, and has no call that changes them.
    """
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
