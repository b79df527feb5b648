"""Has MLflow make or upgrade the tables of a SQLite file.

This uses private parts of MLflow, which tests/study/test_tracking.py guards.
"""

import uuid
from contextlib import closing
from pathlib import Path

import sqlalchemy
from alembic.util import CommandError
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _get_schema_version, _initialize_tables, _upgrade_db

from study.tracking.database import connect
from study.tracking.runs import StoreError
from trainables.errors import InputError


def sqlite_uri(database: Path) -> str:
    """Return the tracking URI of an embedded store."""
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def migrate(database: Path) -> None:
    """Make or upgrade the tables in a copy, since a store that is left halfway never opens."""
    partial = database.with_name(f".{uuid.uuid4().hex}.partial")
    engine = sqlalchemy.create_engine(sqlite_uri(partial), poolclass=sqlalchemy.NullPool)
    for pragma in ("PRAGMA synchronous=OFF", "PRAGMA journal_mode=MEMORY"):
        sqlalchemy.event.listen(engine, "connect", lambda db, _, sql=pragma: db.execute(sql))
    try:
        if database.exists():
            _copy(database, partial)
        if _get_schema_version(engine):
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        if database.exists():
            _copy(partial, database)
        else:
            partial.replace(database)
    except CommandError as error:
        raise InputError(
            f"a newer MLflow wrote {database}; upgrade MLflow, or move it away to get a new one"
        ) from error
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError) as error:
        raise StoreError from error
    finally:
        partial.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    """Copy in one transaction of SQLite's, which is safe while others have either file open."""
    with closing(connect(source)) as reader, closing(connect(target)) as writer:
        reader.backup(writer)
