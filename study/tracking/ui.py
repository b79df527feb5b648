"""The MLflow UI, on loopback."""

import os
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from study.console import messages
from study.results import FolderInUse, Results
from study.tracking import database
from study.tracking.mirror import mirror_all, opened
from trainables.errors import InputError

_HOST = "127.0.0.1"


def serve(results: Results, port: int) -> NoReturn:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}; choose another with --port") from error
    with suppress(FolderInUse), opened(results, None) as store:  # else a study keeps it current
        mirror_all(store)
    file = database.default_file(results.root)
    messages.print(f"MLflow is starting at http://{_HOST}:{port}; Ctrl-C stops it")
    options = {
        "--host": _HOST,
        "--port": port,
        "--workers": 1,
        "--backend-store-uri": database.sqlite_uri(file),
        "--artifacts-destination": database.artifact_folder(file).as_uri(),
        "--uvicorn-opts": "--log-level warning",
    }
    words = [f"{name}={value}" for name, value in options.items()]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *words])
