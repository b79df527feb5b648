"""An export's two files: a JSON manifest, and the NumPy archive that it names.

The manifest holds a checksum of itself and one of each array, so that no damage goes unnoticed.
"""

import hashlib
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from trainables.portable.files import restore

FORMAT = 1
MANIFEST = "manifest.json"
KIND = "recstudy model"
ARCHIVE = re.compile(r"arrays-[0-9a-f]{12}\.npz")


class ExportError(ValueError):
    """A folder holds no export that this release can read. The message names the cause."""


def write_archive(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    """Write the arrays as an uncompressed `.npz`, and return each one's CRC-32."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        return _checksums(archive)


def manifest_text(content: dict[str, Any]) -> bytes:
    """Return the manifest that holds `content`, with its format and its checksum."""
    content = {"kind": KIND, "format": FORMAT} | content
    return json.dumps(content | {"sha256": _digest(content)}, indent=1).encode()


def read_export(folder: Path) -> tuple[dict[str, Any], Any]:
    """Return an export's manifest, and the object that its `model` describes."""
    manifest = _read_manifest(folder)
    arrays = _read_archive(folder, manifest)
    try:
        return manifest, restore(manifest["model"], arrays)
    except (KeyError, TypeError, ValueError) as error:  # the checksums rule out damage
        raise ExportError(
            f"{folder} holds a kind of model from a newer recstudy; upgrade to read it"
        ) from error


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ExportError(
            f"{folder} has no {MANIFEST}; give the folder that `export` wrote"
        ) from error
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"{MANIFEST} is not valid JSON") from error
    if not isinstance(manifest, dict) or manifest.get("kind") != KIND:
        raise ExportError(f"{folder / MANIFEST} is not the manifest of a recstudy export")
    version = manifest.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise ExportError(
            f"{folder} is in format {version}, from a newer recstudy; upgrade to read it"
        )
    if manifest.pop("sha256", None) != _digest(manifest):
        raise _damaged(folder, f"{MANIFEST} has changed since it was written")
    return manifest


def _read_archive(folder: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    name, arrays = manifest["archive"], {}
    if not ARCHIVE.fullmatch(name) or not (folder / name).is_file():
        raise _damaged(folder, f"{name} is missing")
    with (folder / name).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if _checksums(archive) != manifest["crc32"]:
                raise ValueError("these are other arrays")
            for key in manifest["crc32"]:
                with archive.open(f"{key}.npy") as member:
                    arrays[key] = np.lib.format.read_array(member, allow_pickle=False)
                    member.read()  # zipfile checks the CRC only at the end
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy have a dozen errors for broken bytes
            raise _damaged(folder, f"{name} is cut short or has changed") from error
    return arrays


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    return {member.filename.removesuffix(".npy"): member.CRC for member in archive.infolist()}


def _digest(content: dict[str, Any]) -> str:
    """Hash the values and not the text, so that other line ends or indents do no harm."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, cause: str) -> ExportError:
    return ExportError(f"the export in {folder} is damaged: {cause}; copy or export it again")
