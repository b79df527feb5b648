"""Publishes what a report drew: each study's files in its run, and the page in a run of its own."""

import hashlib
import re
from collections.abc import Mapping

from study.tracking.labels import study_tag
from study.tracking.store import LONGEST_TAG, Store
from study.tracking.studies import EXPERIMENT
from trainables.storage.names import PAGE

_THE_REST = "\n\nThe rest is in `table.md`, under Artifacts."
_UNKNOWN_ESCAPES = {"<": "&lt;", "&": "&amp;", "$": "$"}


def published_files(store: Store, study: str) -> list[str]:
    """Return the names of a study's published files."""
    return store.backend.list_files(store.runs["study"][study])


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
        store.backend.remove(run, name)
    for name, content in files.items():
        store.write(run, name, content)
    _publish_search_plots(store, study, files)
    describe_study(store, study, table)
    store.update(run, tags={"drawn": version})
    return stale


def describe_study(store: Store, study: str, table: bytes | None) -> None:
    """Make `table` the description of a study's run."""
    store.set_description(store.runs["study"][study], _description(table))


def publish_page(store: Store, page: bytes) -> None:
    """Store the page of every study, in a run of its own, unless that has it already."""
    run, version = store.run("page", PAGE, EXPERIMENT, PAGE), hashlib.sha256(page).hexdigest()[:20]
    if run.tags.get("version") != version or store.lost(run, PAGE):
        store.write(run, PAGE, page)
    store.set_description(run, f"Every study on one page: open `{PAGE}`, under Artifacts.")
    store.update(run, tags={"version": version}, status="FINISHED")


def _description(table: bytes | None) -> str:
    """Return Markdown whose columns stand apart, since MLflow puts no space between cells."""
    if not table:
        return "See the figures, under Artifacts."
    text = "\n".join(map(_in_mlflows_markdown, table.decode().splitlines()))
    if len(text) > LONGEST_TAG:
        return text[: LONGEST_TAG - len(_THE_REST)].rpartition("\n")[0] + _THE_REST
    return text


def _in_mlflows_markdown(line: str) -> str:
    line = re.sub(r"\\(.)", lambda escape: _UNKNOWN_ESCAPES.get(escape[1], escape[0]), line)
    if not re.match(r"\|.*\w", line):
        return line
    cells = line[2:-2].replace(" | ", "&nbsp;&nbsp;|&nbsp;").replace(" ", "\N{NO-BREAK SPACE}")
    return f"|&nbsp;{cells}|"


def _publish_search_plots(store: Store, study: str, files: Mapping[str, bytes]) -> None:
    """Give each of the study's searches the plots that show it."""
    for run in store.runs["search"].values():
        if study_tag(study) in run.tags:
            own = _letters(f"slices-{run.tags['dataset']}-{run.tags.get('row')}.png")
            for name in files:
                if name in ("history.png", "importance.png") or _letters(name) == own:
                    store.write(run, name, files[name])


def _letters(name: str) -> str:
    return re.sub(r"[^\w.]", "", name)
