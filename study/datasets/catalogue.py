"""The public datasets: where they come from, where they are kept, and their checksums."""

import hashlib
import os
import time
import tomllib
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO, TYPE_CHECKING

import platformdirs
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from study.display.console import messages
from trainables.errors import InputError
from trainables.storage.files import replacing

if TYPE_CHECKING:
    import httpx

HOST = "https://raw.githubusercontent.com"
RETRY_SECONDS = (1, 4)


@dataclass(frozen=True)
class Entry:
    """A public dataset, with the checksum of each of its files."""

    about: str
    origin: str
    files: dict[str, str]
    ordered: bool = False
    """Whether each line is in time order, and the test file holds each user's latest items."""

    def matches(self, folder: Path) -> bool:
        """Say whether a folder holds exactly the published content under these files' names."""
        return all(
            (folder / file).is_file() and blob_id(folder / file) == checksum
            for file, checksum in self.files.items()
        )


CATALOGUE = {
    name: Entry(**entry)
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}


def cache_folder() -> Path:
    """Return the user's cache folder for recstudy."""
    return platformdirs.user_cache_path("recstudy")


def data_folder() -> Path:
    """Return the folder that holds datasets, each in a subfolder."""
    return Path(os.environ.get("STUDY_DATA") or cache_folder()).expanduser()


def blob_id(file: Path) -> str:
    """Compute the checksum that git gives a file."""
    start = b"blob %d\0" % file.stat().st_size
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: hashlib.sha1(start)).hexdigest()


def fetch(name: str) -> Path:
    """Download a catalogue dataset's missing files, check all of them, and return its folder."""
    entry, folder = CATALOGUE[name], data_folder() / name
    for file, checksum in entry.files.items():
        path = folder / file
        if not path.exists():
            _download(f"{HOST}/{entry.origin}/{file}", path, checksum)
        elif blob_id(path) != checksum:
            raise InputError(
                f"{path} does not match the checksum of {name}; delete it to download it again, "
                "or give the folder's path to use it as your own data"
            )
    return folder


def _download(url: str, path: Path, checksum: str) -> None:
    import httpx  # only a download needs it

    def failure(cause: object) -> InputError:
        return InputError(
            f"cannot download {url} ({cause}); fetch it yourself and save it as {path}"
        )

    try:
        client = httpx.Client(follow_redirects=True, timeout=30)
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        variables = "SSL_CERT_FILE" if isinstance(error, OSError) else "the proxy variables"
        raise failure(f"check {variables}: {error}") from error
    try:
        with client, replacing(path) as file, closing(_request(client, url)) as response:
            if response.status_code != httpx.codes.OK:
                raise failure(f"HTTP {response.status_code}")
            _copy(response, file, f"{path.parent.name}/{path.name}")
            if blob_id(Path(file.name)) != checksum:
                raise failure("it does not match its checksum")
    except httpx.HTTPError as error:
        raise failure(error) from error
    except OSError as error:
        raise InputError(
            f"cannot save {path}: {error.strerror}; point STUDY_DATA at a writable folder"
        ) from error


def _request(client: "httpx.Client", url: str) -> "httpx.Response":
    """Ask for a file, and ask again after a pause while the server is busy."""
    request = client.build_request("GET", url)
    for seconds in RETRY_SECONDS:
        response = client.send(request, stream=True)
        if not (response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS):
            return response
        response.close()
        time.sleep(seconds)
    return client.send(request, stream=True)


def _copy(response: "httpx.Response", file: IO[bytes], title: str) -> None:
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=messages) as progress:
        task = progress.add_task(
            title, total=int(response.headers.get("Content-Length", 0)) or None
        )
        for chunk in response.iter_bytes():
            file.write(chunk)
            progress.update(task, completed=response.num_bytes_downloaded)
    file.flush()
