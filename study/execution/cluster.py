"""Starts a Ray that nothing outside this machine can reach, or joins the user's cluster."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import trainables
from trainables.errors import InputError

_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_SECONDS_TO_ANSWER = 120


def in_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def _loopback_only() -> Iterator[None]:
    with patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        import ray

        # Ray reads that switch on import, which a notebook may have done already.
        with patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextmanager
def local_ray() -> Iterator[None]:
    # Socket paths are limited to 107 bytes, which a long TMPDIR would use up.
    scratch = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
    with scratch as home, _loopback_only():
        import ray

        # Unless it finds this file, Ray asks cloud metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray would make a token itself, and announce it.
        token = Path(home, ".ray", "auth_token")
        token.parent.mkdir(mode=0o700)
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
        try:
            with patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
                ray.init("local", include_dashboard=False, _temp_dir=home, **_QUIET)
            yield
        finally:
            ray.shutdown()


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    import ray

    if address != "auto":
        _check_listening(address)
    # Workers run the driver's code, whatever they have installed. A job has brought it already.
    code = None if in_job() else {"py_modules": list(trainables.__path__)}
    try:
        ray.init(address, runtime_env=code, **_QUIET)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot join Ray at {address}: {str(error).splitlines()[0]}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_listening(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot join Ray at {address}: {error}") from error


def check_shared(results: Path, nodes: list[dict[str, Any]]) -> None:
    """Each node must see a file that the driver has just written, and be able to write to it."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote(num_cpus=0)
    def can_write(file: str) -> bool:
        return os.access(file, os.W_OK) and os.access(Path(file).parent, os.W_OK)

    with tempfile.NamedTemporaryFile(dir=results, prefix=".shared-") as probe:
        Path(probe.name).chmod(0o666)
        answers = {
            can_write.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(probe.name): node
            for node in nodes
        }
        for answer, node in answers.items():
            name = f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            try:
                shared = ray.get(answer, timeout=_SECONDS_TO_ANSWER)
            except ray.exceptions.RayError as error:
                raise InputError(f"{name} does not answer: {type(error).__name__}") from error
            if not shared:
                raise InputError(
                    f"{name} cannot write to {results}; the results folder must be a shared "
                    "mount, at the same path on every node"
                )
