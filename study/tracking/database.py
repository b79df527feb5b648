"""The embedded SQLite store: where it lives, and giving it the installed MLflow's tables."""

import os
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import platformdirs
import psutil

from study.display.console import messages
from trainables.host.compiled import cache_root
from trainables.storage import names
from trainables.storage.files import content_key, replacing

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


def connect(database: Path) -> sqlite3.Connection:
    """Open a store's file, waiting for other writers as long as MLflow does."""
    return sqlite3.connect(database, timeout=20)


def prepare(database: Path) -> None:
    """Create the store, or bring it up to the installed MLflow's schema."""
    empty = _empty_store()
    if not database.exists():
        Path(f"{database}-journal").unlink(missing_ok=True)
        with replacing(database) as file:
            file.write(empty.read_bytes())
    elif _schema_of(database) != _schema_of(empty):
        _migrate(database)


def _empty_store() -> Path:
    """Return a cached store without runs. Making the tables takes MLflow several seconds."""
    file = cache_root() / f"mlflow-{version('mlflow')}.db"
    if not file.exists():
        messages.print("Making MLflow's tables, once for this installation")
        _migrate(file)
    return file


def _migrate(database: Path) -> None:
    from study.tracking.schema import migrate  # MLflow takes seconds to import

    migrate(database)


def _schema_of(database: Path) -> str | None:
    with closing(connect(database)) as sql:
        if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return None
        return sql.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
