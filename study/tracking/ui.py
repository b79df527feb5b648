"""The MLflow UI, on loopback and in this process, so that MLflow is imported only once.

It sets private variables of MLflow's server and of its page, which
tests/study/test_mlflow_ui.py guards.
"""

import json
import os
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from study.tracking import database, views
from study.tracking.embedded import Embedded
from study.tracking.studies import EXPERIMENT
from trainables.errors import InputError

HOST = "127.0.0.1"

# MLflow keeps these choices in the browser, and its own defaults are for language models. Each is
# set once, so a visitor's later choices last.
_FIRST_VISIT = """<script>{
const {views, start} = %s;
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
for (const [id, view] of Object.entries(views)) {
  if (localStorage[`recstudy-view-${id}`] === view) continue;
  localStorage[`recstudy-view-${id}`] = view;
  localStorage[`MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`] = view;
}
if (start && !location.hash) history.replaceState(null, "", start);
}</script>"""


def listen(port: int) -> socket.socket:
    """Take the port. A browser that comes before the UI is up then waits, and is not refused."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}; choose another with --port") from error


def serve(file: Path, listener: socket.socket, when_ready: Callable[[], None]) -> None:
    """Serve the UI of an embedded store until Ctrl-C."""
    from study.tracking.schema import sqlite_uri

    uri, artifacts = sqlite_uri(file), "mlflow-artifacts:/"
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": artifacts,
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": database.artifact_folder(file).as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
    }
    warnings.simplefilter("ignore")
    # The UI has no log-in. If one request is importing this, another would find half of it.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    import uvicorn
    from mlflow.server import app, fastapi_app, handlers

    handlers.initialize_backend_stores(uri, uri, artifacts)
    index = Path(str(app.static_folder), "index.html").read_text()
    # Its layout leaves no room for runs on a phone, which can instead zoom into the wide one.
    index = index.replace("width=device-width,initial-scale=1,shrink-to-fit=no", "width=1100")
    app.view_functions["serve"] = lambda: index.replace("<head>", "<head>" + _first_visit(file))
    config = uvicorn.Config(fastapi_app.app, log_level="error", timeout_graceful_shutdown=1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the caller cleans up
    when_ready()
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _first_visit(file: Path) -> str:
    """Return a script that shows scores as columns, and starts at the dataset last trained on."""
    store = Embedded(file)
    experiments = store.experiments()
    datasets = [each.id for each in experiments if each.name != EXPERIMENT]
    shown = {each.id: json.dumps({"selectedColumns": []}) for each in experiments}
    shown |= dict.fromkeys(datasets, json.dumps(views.scores_view()))
    latest = max(store.runs(datasets), key=lambda run: run.started, default=None)
    start = latest and views.runs_address(latest.experiment)
    return _FIRST_VISIT % json.dumps({"views": shown, "start": start})
