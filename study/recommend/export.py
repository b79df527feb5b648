"""Writes an export, so that a crash leaves the earlier one or the new one, and all else alone."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainables.errors import InputError
from trainables.portable.files import Unstorable, flatten
from trainables.portable.folder import ARCHIVE, KIND, MANIFEST, manifest_text, write_archive
from trainables.portable.recommender import Recommender
from trainables.storage.files import replacing


def earlier_archives(folder: Path) -> list[Path]:
    """Return the files that an export into `folder` outdates, or refuse the folder."""
    if not next(each for each in (folder, *folder.absolute().parents) if each.exists()).is_dir():
        raise InputError(f"--output takes a folder, and a file is in the way of {folder}")
    manifest = folder / MANIFEST
    if not manifest.exists():
        return []
    text = manifest.read_text("utf-8", "replace") if manifest.is_file() else ""
    if f'"{KIND}"' not in text:  # not parsed, since a damaged export may be replaced too
        raise InputError(f"{manifest} is not an export's, and would be lost; give another --output")
    return [folder / name for name in ARCHIVE.findall(text)[:1]]


def write_export(
    folder: Path,
    recommender: Recommender,
    user_ids: Sequence[str],
    item_ids: Sequence[str],
    about: dict[str, Any],
) -> None:
    """Write the arrays under a new name, and then the manifest that points to them."""
    arrays: dict[str, np.ndarray] = {}
    try:
        model = flatten(recommender, arrays, "model")
    except Unstorable as error:
        raise InputError(f"{about['method']} cannot be exported: {error}") from error
    outdated, archive = earlier_archives(folder), folder / f"arrays-{uuid.uuid4().hex[:12]}.npz"
    with replacing(archive) as file:
        checksums = write_archive(file, arrays)
    content = {"archive": archive.name, "about": about, "model": model, "crc32": checksums}
    try:
        with replacing(folder / MANIFEST) as file:
            file.write(manifest_text(content | {"user_ids": user_ids, "item_ids": item_ids}))
    except OSError:
        archive.unlink()
        raise
    for old in outdated:
        old.unlink(missing_ok=True)
