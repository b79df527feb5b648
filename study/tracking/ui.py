"""The MLflow UI, on loopback."""

import json
import os
import socket
import sys
from typing import NoReturn

from study.display.console import messages
from study.results.folder import Results
from study.tracking import database
from study.tracking.store import Store
from trainables.errors import InputError
from trainables.metrics import HEADLINE, SELECTION_METRICS

_HOST = "127.0.0.1"


def check_port(port: int) -> None:
    """Refuse a port that the UI could not listen on."""
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}; choose another with --port") from error


def serve(results: Results, port: int) -> NoReturn:
    """Print a link to each experiment, and turn this process into MLflow's server."""
    file = database.default_file(results.root)
    if not file.exists():
        raise InputError(f"a command is still setting up {results.root}; try again in a moment")
    messages.print(f"MLflow is starting at http://{_HOST}:{port}; Ctrl-C stops it. Start from:")
    for name, page in _score_pages(Store(results)).items():
        messages.print(f"  {name}: http://{_HOST}:{port}/#/{page}")
    os.environ["PYTHONWARNINGS"] = "ignore"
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


def _score_pages(store: Store) -> dict[str, str]:
    """Return the address of each experiment's runs, with the scores as columns.

    MLflow's own first page is for language models, and its list of runs hides every metric.
    """
    metrics = [*HEADLINE, *(f"validation_{name}" for name in SELECTION_METRICS.values())]
    metrics.append("best_epoch")
    view = json.dumps({"selectedColumns": [f"metrics.`{name}`" for name in metrics]})
    pages = {}
    for name, identifier in store.experiments.items():
        store.client.set_experiment_tag(identifier, "mlflow.sharedViewState.scores", view)
        query = "workflowType=machine_learning&viewStateShareKey=scores"
        pages[name] = f"experiments/{identifier}/runs?{query}"
    return pages
