"""Real Ray nodes and a real MLflow server, on loopback, each in a process group of its own."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support import wait_until

# `ray start` refuses to add a node while Ray is held to loopback, so this does what it would do.
WORKER = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
parameters = RayParams(
    gcs_address=sys.argv[1], temp_dir=sys.argv[2], node_ip_address="127.0.0.1", num_cpus=1,
    num_gpus=0, object_store_memory=10**8, dashboard_agent_listen_port=0,
)
node = Node(parameters, head=False)
open(sys.argv[2] + "/up", "w").close()
signal.pause()
"""


CAN_MOUNT = bool(shutil.which("unshare")) and not subprocess.call(["unshare", "-m", "true"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).status_code
    return None


def kill_tree(process):
    """The process and all its descendants, by id."""
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


def background(command, log, **options):
    with log.open("ab") as file:
        return subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
        )


class Cluster:
    """A head that trains nothing, and one one-core worker. A test may add more."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(dir="/tmp"))
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.address, self.url = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.token = secrets.token_hex(16)
        self.env = {
            "HOME": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        self.nodes = {}

    def __enter__(self):
        options = {
            "port": self.address.rpartition(":")[2],
            "dashboard-port": self.url.rpartition(":")[2],
            "ray-client-server-port": free_port(),
            "dashboard-agent-listen-port": free_port(),
            "temp-dir": self.folder / "head",
            "object-store-memory": 10**8,
            "num-cpus": 0,
            "num-gpus": 0,
        }
        try:
            flags = [f"--{name}={value}" for name, value in options.items()]
            self._start("head", ["ray", "start", "--head", "--block", *flags])
            wait_until(lambda: answers(self.url), self.nodes["head"])
            self.join("one")
        except BaseException:
            self.__exit__()
            raise
        return self

    def join(self, name, prefix=()):
        self._start(name, [*prefix, "python", "-c", WORKER, self.address, self.folder / name])
        wait_until((self.folder / name / "up").exists, self.nodes[name])

    @contextmanager
    def extra_node(self, name, prefix=()):
        """A worker that is gone afterwards, also in the head's view."""
        try:
            self.join(name, prefix)
            yield self.nodes[name]
        finally:
            kill_tree(self.nodes.pop(name))
            wait_until(lambda: self._live_nodes() == len(self.nodes))

    def _live_nodes(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = httpx.get(f"{self.url}/api/v0/nodes", headers=headers, trust_env=False, timeout=60)
        return sum(node["state"] == "ALIVE" for node in answer.json()["data"]["result"]["result"])

    def _start(self, name, command):
        env = os.environ | self.env | {"NODE_NAME": name}
        env.pop("PYTHONPATH", None)
        self.nodes[name] = background(
            command, self.folder / f"{name}.log", env=env, cwd=self.folder
        )

    def __exit__(self, *error):
        for node in self.nodes.values():
            kill_tree(node)
        shutil.rmtree(self.folder, ignore_errors=True)


class MlflowServer:
    def __init__(self, folder, empty_store):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"
        shutil.copy(empty_store, folder)

    def start(self):
        options = {
            "host": "127.0.0.1",
            "port": self.url.rpartition(":")[2],
            "workers": 1,
            "backend-store-uri": f"sqlite:///{self.folder}/mlflow.db",
            "artifacts-destination": self.folder / "artifacts",
        }
        command = [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            *(f"--{k}={v}" for k, v in options.items()),
        ]
        self.process = background(command, self.folder / "log", cwd=self.folder)
        wait_until(lambda: answers(f"{self.url}/health"), self.process)

    def stop(self):
        kill_tree(self.process)
