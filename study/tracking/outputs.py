"""What was drawn from a study, kept as artifacts of its summary run."""

from collections.abc import Mapping

from study.tracking.store import Store
from study.tracking.studies import EXPERIMENT
from trainables.storage.names import PAGE

_LONGEST_DESCRIPTION = 5000


def published_files(store: Store, study: str) -> list[str]:
    """Return the names of a study's published files."""
    return store.list_files(store.runs["study"][study])


def published_version(store: Store, study: str) -> str | None:
    """Return the `StudyRecord.version` that the published files were drawn from."""
    return store.runs["study"][study].tags.get("drawn")


def publish(
    store: Store, study: str, files: Mapping[str, bytes], version: str, table: bytes | None
) -> list[str]:
    """Replace a study's files, with `table` as the run's description. Return the names removed."""
    run = store.runs["study"][study]
    stale = [name for name in published_files(store, study) if name not in files]
    for name in stale:
        store.remove(run, name)
    for name, content in files.items():
        store.write(run, name, content)
    description = table.decode() if table else "See the figures, under Artifacts."
    if len(description) > _LONGEST_DESCRIPTION:
        description = "The table is `table.md`, under Artifacts."
    store.tag(run, {"mlflow.note.content": description, "drawn": version})
    return stale


def publish_page(store: Store, page: bytes) -> None:
    """Store the page of every study, in a run of its own."""
    run = store.run("page", PAGE, EXPERIMENT, PAGE)
    store.write(run, PAGE, page)
    store.set_status(run, "FINISHED")
