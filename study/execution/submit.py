"""Sends a command to a cluster as a Ray job."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import search_spaces
import study
import trainables
from search_spaces.schema.study import read_study, split_method
from search_spaces.schema.toml import read_text
from study.datasets import demo
from study.datasets.catalogue import CATALOGUE, data_folder
from study.display.console import messages
from study.display.names import has_password
from study.planning.options import split_names
from trainables.errors import Fault, InputError
from trainables.host.provenance import COMMIT_VARIABLE, git_commit
from trainables.method.plugins import Source, is_plugin

_LOG_CHARACTERS_A_SECOND = 50_000

_MAY_NAME_FILES = ("encoders", "losses", "add", "metrics")


def check_paths(parameters: Mapping[str, Any]) -> None:
    """Refuse relative paths: a job runs in a scratch copy, which lacks data and loses output."""
    datasets = split_names([*(parameters.get("datasets") or ()), parameters.get("dataset", "")])
    uri = parameters.get("tracking_uri") or ""
    paths = [parameters.get("results"), parameters.get("source")]
    paths += [name for name in datasets if _is_path(name)]
    paths += [uri.removeprefix("sqlite:///")] if uri.startswith("sqlite:") else []
    for path in filter(None, paths):
        if not Path(path).is_absolute():
            raise InputError(
                f"a job needs absolute paths that the cluster can reach, and {str(path)!r} is "
                "relative; give --results, and any dataset's folder, on a shared mount"
            )


def _is_path(dataset: str) -> bool:
    """Tell a dataset's file or folder from a name that the cluster can look up."""
    path = Path(dataset)
    if dataset.lower() in ("paper", demo.NAME, *CATALOGUE):
        return False
    is_unknown_file = bool(path.suffix) and not (data_folder() / path).exists()
    return path.name != dataset or path.exists() or is_unknown_file


def submit(address: str, words: Sequence[str], parameters: Mapping[str, Any], detach: bool) -> int:
    """Run the command `words`, which parses to `parameters`, and return the job's exit status."""
    if not address.startswith(("http://", "https://")):
        raise InputError("submit needs the address of the Jobs API, such as http://HEAD:8265")
    if has_password(address) or has_password(parameters.get("tracking_uri") or ""):
        raise InputError(
            "Ray would log a password in an address; set MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD on the head node instead"
        )
    check_paths(parameters)
    with tempfile.TemporaryDirectory() as folder:
        entrypoint = _stage(Path(folder), words, parameters)
        client, job = _start(address, entrypoint, folder)
    messages.print(f"submitted {job}; `ray job logs {job} --follow --address {address}` follows it")
    if detach:
        return 0
    try:
        return _follow(client, job)
    except KeyboardInterrupt:
        client.stop_job(job)
        raise
    except (OSError, RuntimeError) as error:
        raise Fault(f"lost touch with {address}; {job} may still be running") from error


def _stage(folder: Path, words: Sequence[str], parameters: Mapping[str, Any]) -> str:
    """Copy the code and the files that the command names, and return the job's shell command."""
    for package in (study, search_spaces, trainables):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package.__path__[0], folder / package.__name__, ignore=ignore)
    files = [parameters.get(name) or "" for name in ("study", "space")]
    files = [file for file in files if file.lower().endswith(".toml")]
    listed = [text for name in _MAY_NAME_FILES for text in parameters.get(name) or ()]
    named = [part for name in split_names(listed) for part in split_method(name)]
    parts = list(named)
    if parameters.get("study") in files:
        in_file = read_study(Path(files[0]))
        parts += [part for entry in in_file.methods for part in split_method(entry.method)]
        parts += in_file.metrics_named()

    sources = [Source.of(part) for part in parts if is_plugin(part)]
    texts = {Path(file).resolve(): read_text(Path(file)).encode() for file in files}
    for source in sources:
        texts |= {} if source.installed else source.read()
    # They keep their places relative to each other, so relative names work as they do here.
    for file, text in texts.items():
        copy = folder / _place_in_job(file)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(text)
    for name in [*files, *named]:
        if name.startswith("/"):
            words = [word.replace(name, os.path.relpath(name)) for word in words]
    here = shlex.quote(str(_place_in_job(Path.cwd())))
    return f"mkdir -p {here} && cd {here} && python -P -m study.run {shlex.join(words)}"


def _place_in_job(path: Path) -> Path:
    return "files" / path.relative_to(path.anchor)


def _start(address: str, entrypoint: str, folder: str) -> tuple[Any, str]:
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.CRITICAL)
    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.CRITICAL)
    # Ray's client prefers these variables to the address that it is given.
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(name, None)
    # By default Ray leaves out any folder named `venv`, and the user's files may lie below one.
    os.environ["RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES"] = ""
    environment = {"working_dir": folder, "env_vars": {COMMIT_VARIABLE: git_commit() or ""}}
    try:
        client = JobSubmissionClient(address)
        return client, client.submit_job(entrypoint=entrypoint, runtime_env=environment)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot submit to {address}: {str(error).splitlines()[0]}") from error


def _follow(client: Any, job: str) -> int:
    """Print the job's log until the job ends, and return its exit status."""
    shown = 0
    while True:
        info = client.get_job_info(job)
        log = client.get_job_logs(job)
        sys.stdout.write(log[shown:])
        sys.stdout.flush()
        shown = len(log)
        if info.status.is_terminal():
            break
        time.sleep(1 + shown / _LOG_CHARACTERS_A_SECOND)  # each request fetches the whole log
    if info.driver_exit_code is None or info.driver_exit_code < 0:
        raise Fault(f"{job} ended as {info.status}; submit it again to go on from there")
    return info.driver_exit_code
