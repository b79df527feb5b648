"""Has MLflow make or upgrade the tables of a SQLite file.

This uses private parts of MLflow, which tests/study/test_tracking.py guards.
"""

import shutil
import uuid
from pathlib import Path

import sqlalchemy
from alembic.util import CommandError
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _get_schema_version, _initialize_tables, _upgrade_db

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
            shutil.copy(database, partial)
        if _get_schema_version(engine):
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        partial.replace(database)
    except CommandError as error:
        raise InputError(
            f"a newer MLflow wrote {database}; upgrade MLflow, or delete it and it is rebuilt"
        ) from error
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError) as error:
        raise StoreError from error
    finally:
        partial.unlink(missing_ok=True)
