"""The public datasets: where they come from, where they are kept, and their checksums."""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import httpx
import platformdirs
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from study.display.console import messages
from trainables.errors import InputError
from trainables.storage.files import replacing

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Entry:
    about: str
    origin: str
    files: dict[str, str]
    ordered: bool = False
    """Whether each line is in time order, and the test file holds each user's latest items."""

    def matches(self, folder: Path) -> bool:
        return all(
            (folder / file).is_file() and blob_id((folder / file).read_bytes()) == checksum
            for file, checksum in self.files.items()
        )


CATALOGUE = {
    name: Entry(**entry)
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}


def cache_folder() -> Path:
    return platformdirs.user_cache_path("recstudy")


def data_folder() -> Path:
    return Path(os.environ.get("STUDY_DATA") or cache_folder()).expanduser()


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def fetch(name: str) -> Path:
    """The folder of a catalogue dataset, with its missing files downloaded and all checked."""
    entry, folder = CATALOGUE[name], data_folder() / name
    for file, checksum in entry.files.items():
        path = folder / file
        if not path.exists():
            _download(f"{HOST}/{entry.origin}/{file}", path, checksum)
        elif blob_id(path.read_bytes()) != checksum:
            raise InputError(
                f"{path} does not match the checksum of {name}; delete it to download it again, "
                "or give the folder's path to use it as your own data"
            )
    return folder


def _download(url: str, path: Path, checksum: str) -> None:
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    try:
        with (
            replacing(path) as file,
            httpx.stream("GET", url, follow_redirects=True, timeout=30) as response,
            Progress(*columns, console=messages) as progress,
        ):
            if response.status_code != httpx.codes.OK:
                raise InputError(f"cannot download {url}: HTTP {response.status_code}")
            size = int(response.headers.get("Content-Length", 0)) or None
            task = progress.add_task(f"{path.parent.name}/{path.name}", total=size)
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                progress.update(task, completed=response.num_bytes_downloaded)
            if blob_id(bytes(content)) != checksum:
                raise InputError(f"the download of {url} does not match its checksum")
            file.write(content)
    except httpx.HTTPError as error:
        raise InputError(f"cannot download {url} ({error}); save it as {path}") from error
    except OSError as error:
        raise InputError(
            f"cannot save {path}: {error.strerror}; point STUDY_DATA at a writable folder"
        ) from error
