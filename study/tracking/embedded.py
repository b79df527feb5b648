"""Reads and writes the tables of an MLflow SQLite file.

MLflow's client takes seconds to import, and then commits each call by itself.
tests/study/test_mlflow_backends.py holds this module to the rows that MLflow itself writes.
"""

import sqlite3
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from study.tracking import database
from study.tracking.runs import NAME, OURS, Experiment, Run, Update, milliseconds
from trainables.storage.files import replacing

_SECONDS_TO_A_COMMIT = 1.0
"""A batch commits this often, so that the UI and other folders never wait long for the file."""

_NEW_RUN = """INSERT INTO runs (
    run_uuid, experiment_id, name, artifact_uri, start_time, status, lifecycle_stage,
    user_id, source_type, source_name, entry_point_name, source_version
) VALUES (?, ?, ?, ?, ?, 'RUNNING', 'active', 'unknown', 'UNKNOWN', '', '', '')"""
_POINT = "(key, value, timestamp, step, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
_LATEST_POINT = f"""INSERT INTO latest_metrics {_POINT} ON CONFLICT (key, run_uuid) DO UPDATE
    SET (step, timestamp, value) = (excluded.step, excluded.timestamp, excluded.value)
    WHERE (step, timestamp, value) < (excluded.step, excluded.timestamp, excluded.value)"""
_IF_NEW = "ON CONFLICT DO NOTHING"  # OR IGNORE would also hide a column that we leave empty
_OF_A_RUN = "(key, value, run_uuid) VALUES (?, ?, ?)"


class Embedded:
    """The `Backend` of a SQLite file, with its artifacts in a folder beside it."""

    def __init__(self, file: Path) -> None:
        database.prepare(file)
        self._file, self._artifacts = file, database.artifact_folder(file)
        self._open: sqlite3.Connection | None = None
        self._next_commit = 0.0
        self._follow_move()

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._tables():
            yield

    @contextmanager
    def _tables(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection. What is written within is committed whole, or not at all."""
        if self._open:
            yield self._open
            if time.monotonic() > self._next_commit:
                self._open.commit()
                self._next_commit = time.monotonic() + _SECONDS_TO_A_COMMIT
            return
        with closing(database.connect(self._file)) as connection, connection:
            self._open, self._next_commit = connection, time.monotonic() + _SECONDS_TO_A_COMMIT
            try:
                yield connection
            finally:
                self._open = None

    def _follow_move(self) -> None:
        """Point our runs at the artifacts beside the file. MLflow stores absolute paths."""
        moved = """SELECT experiment_id FROM experiments JOIN experiment_tags USING (experiment_id)
            WHERE key = :ours AND artifact_location IS NOT :root"""
        values = {"ours": OURS, "root": self._artifacts.as_uri()}
        with self._tables() as sql:
            for (experiment,) in sql.execute(moved, values).fetchall():
                for change in [
                    "UPDATE runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'",
                    "UPDATE experiments SET artifact_location = :root",
                ]:
                    sql.execute(f"{change} WHERE experiment_id = :id", values | {"id": experiment})

    def experiments(self) -> list[Experiment]:
        query = """SELECT experiment_id, name, key, value
            FROM experiments JOIN experiment_tags USING (experiment_id)
            WHERE lifecycle_stage = 'active' ORDER BY experiment_id"""
        found: dict[int, Experiment] = {}
        with self._tables() as sql:
            for number, name, key, value in sql.execute(query):
                found.setdefault(number, Experiment(str(number), name, {})).tags[key] = value
        return [each for each in found.values() if each.tags.get(OURS) == "true"]

    def claim_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        create = f"""INSERT INTO experiments
            (name, lifecycle_stage, creation_time, last_update_time)
            VALUES (?, 'active', ?, ?) {_IF_NEW}"""
        find = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ?"
        tag = "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
        with self._tables() as sql:
            sql.execute(create, (name, milliseconds(None), milliseconds(None)))
            number, stage = sql.execute(find, (name,)).fetchone()
            if stage == "deleted":
                for table in ("experiments SET", "runs SET deleted_time = NULL,"):
                    restore = f"UPDATE {table} lifecycle_stage = 'active' WHERE experiment_id = ?"
                    sql.execute(restore, (number,))
            sql.executemany(tag, [(key, value, number) for key, value in tags.items()])
            self._follow_move()

    def runs(self, experiments: Sequence[str]) -> list[Run]:
        active = "WHERE lifecycle_stage = 'active' AND experiment_id = ?"
        runs = f"SELECT run_uuid, artifact_uri, start_time, status FROM runs {active}"
        tags = f"SELECT run_uuid, key, value FROM runs JOIN tags USING (run_uuid) {active}"
        found = {}
        with self._tables() as sql:
            for experiment in experiments:
                for run, uri, started, status in sql.execute(runs, (experiment,)):
                    found[run] = Run(run, experiment, uri, started or 0, status, {})
                for run, key, value in sql.execute(tags, (experiment,)):
                    if run in found:  # another command may have made it just now
                        found[run].tags[key] = value
        return list(found.values())

    def create(self, experiment: str, started: int, tags: Mapping[str, str]) -> Run:
        identifier = uuid.uuid4().hex
        uri = f"{self._artifacts.as_uri()}/{identifier}/artifacts"
        with self._tables() as sql:
            sql.execute(_NEW_RUN, (identifier, experiment, tags[NAME], uri, started))
            sql.executemany(f"INSERT INTO tags {_OF_A_RUN}", _rows(tags, identifier))
        return Run(identifier, experiment, uri, started, "RUNNING", dict(tags))

    def update(self, run: Run, update: Update) -> None:
        points = [(*point, run.id) for point in update.metrics]
        removed = [(key, run.id) for key in update.removed_tags]
        with self._tables() as sql:
            sql.executemany(f"INSERT INTO metrics {_POINT} {_IF_NEW}", points)
            sql.executemany(_LATEST_POINT, points)
            sql.executemany(
                f"INSERT INTO params {_OF_A_RUN} {_IF_NEW}", _rows(update.params, run.id)
            )
            sql.executemany(f"INSERT OR REPLACE INTO tags {_OF_A_RUN}", _rows(update.tags, run.id))
            sql.executemany("DELETE FROM tags WHERE key = ? AND run_uuid = ?", removed)
            if NAME in update.tags:
                rename = "UPDATE runs SET name = ? WHERE run_uuid = ?"
                sql.execute(rename, (update.tags[NAME], run.id))
            if update.status:
                end = """UPDATE runs SET status = ?, end_time = coalesce(?, end_time)
                    WHERE run_uuid = ?"""
                sql.execute(end, (update.status, update.ended, run.id))

    def delete(self, run: Run) -> None:
        delete = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
        with self._tables() as sql:
            sql.execute(delete, (milliseconds(None), run.id))

    def _path(self, run: Run, name: str) -> Path:
        return self._artifacts.joinpath(run.id, "artifacts", name)

    def lost(self, run: Run, name: str) -> bool:
        return not self._path(run, name).exists()

    def list_files(self, run: Run, folder: str | None = None) -> list[str]:
        files = [file for file in self._path(run, folder or "").glob("*") if file.is_file()]
        return sorted(str(file.relative_to(self._path(run, ""))) for file in files)

    def write(self, run: Run, name: str, content: bytes) -> None:
        with replacing(self._path(run, name), durable=False) as file:
            file.write(content)

    def read_bytes(self, run: Run, name: str) -> bytes:
        return self._path(run, name).read_bytes()

    def remove(self, run: Run, name: str) -> None:
        self._path(run, name).unlink(missing_ok=True)


def _rows(values: Mapping[str, str], run: str) -> list[tuple[str, str, str]]:
    return [(key, value, run) for key, value in values.items()]
