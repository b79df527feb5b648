"""Writes that leave either the old file or the whole new one."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from trainables.errors import InputError, NewerFormat
from trainables.storage.names import PLANS

FORMAT = 1
"""The version of everything stored in a results folder."""


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` once it is whole. A durable one survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any], *, durable: bool = True) -> None:
    """Write `content` as JSON, with the format's version."""
    with replacing(path, durable=durable) as file:
        indent = 1 if durable else None  # indenting is slow, and progress is written each epoch
        file.write(json.dumps({"format": FORMAT} | content, indent=indent).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read what `write_json` wrote, refusing a damaged file or a newer format."""
    return parse_json(path.read_bytes(), path)


def parse_json(text: bytes, source: Path | str) -> dict[str, Any]:
    """Do what `read_json` does, for text that came from `source`."""
    try:
        content = json.loads(text)
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        remedy = "delete it, and it is made again"
        if Path(source).parent.name == PLANS:
            remedy = (
                "restore it from a copy, or delete it and run the study's commands again, "
                "which finds their finished cells"
            )
        raise InputError(f"{source} is damaged; {remedy}") from error
    if version > FORMAT:
        raise NewerFormat(
            f"{source} is in format {version}, from a newer recstudy; upgrade to read it"
        )
    return content


def content_key(content: Any) -> str:
    """Return a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]
