"""Starts a Ray that nothing outside this machine can reach, or joins the user's cluster."""

import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from study.execution.limits import memory_for_trials
from trainables.errors import Fault, InputError
from trainables.host.compiled import CACHE_VARIABLE, cache_root
from trainables.host.limits import usable_cpus

_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")


def in_job() -> bool:
    """Tell whether this process is the driver of a Ray job."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextmanager
def _variables(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _switched_off(constant: str) -> Iterator[None]:
    """Turn off a switch that Ray reads on import, which a notebook may have done already."""
    from ray._private import ray_constants

    before = getattr(ray_constants, constant)
    setattr(ray_constants, constant, False)
    try:
        yield
    finally:
        setattr(ray_constants, constant, before)


@contextmanager
def _without_unused_services() -> Iterator[None]:
    """Keep Ray from starting its dashboard, its autoscaler and its relays of logs and errors.

    `ray.init` has no switch for them, and waits for the dashboard even when that is off. The relay
    of errors would print a page about "an unexpected system error" for each job that we end.
    """
    from ray._private import worker
    from ray._private.node import Node

    places = [*((Node, name) for name in _UNUSED_SERVICES), (worker, "listen_error_messages")]
    starters = {place: getattr(*place) for place in places}
    for owner, name in starters:
        setattr(owner, name, lambda *arguments, **options: None)
    try:
        yield
    finally:
        for (owner, name), starter in starters.items():
            setattr(owner, name, starter)


@contextmanager
def local_ray() -> Iterator[None]:
    """Run a private Ray on loopback, sized to the cores and memory that this process may use."""
    from study.execution.code import write_code

    with (
        # Socket paths are limited to 107 bytes, which a long TMPDIR would use up.
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home,
        _variables(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        _switched_off("ENABLE_RAY_CLUSTER"),
        _switched_off("RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
    ):
        import ray

        _furnish(Path(home))
        code = Path(home, "code")
        write_code(code)
        private = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        private[CACHE_VARIABLE] = str(cache_root())
        # Tune's workers have an environment of their own, so those started ahead would idle.
        private |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
        try:
            with _variables(**private), _without_unused_services():
                _start_local(home, code)
            yield
        finally:
            ray.shutdown()


def _start_local(home: str, code: Path) -> None:
    import ray

    try:
        ray.init(
            "local",
            num_cpus=usable_cpus(),
            # Ray counts Apple silicon as a GPU, which only CUDA code could use.
            num_gpus=0 if sys.platform == "darwin" else None,
            _memory=memory_for_trials(),
            job_config=_importing_first_from(code),
            include_dashboard=False,
            _temp_dir=home,
            **_QUIET,
        )
    except Exception as error:  # on an overloaded machine Ray gives up with a bare Exception
        reason = str(error).partition(". ")[0]
        raise Fault(f"Ray did not start ({reason}); try again, or add --inline") from error


def _importing_first_from(folder: Path) -> Any:
    """Return a job configuration whose workers prefer `folder` to the driver's current folder."""
    from ray.job_config import JobConfig

    class Config(JobConfig):
        def _serialize(self) -> Any:
            # By now Ray has listed the driver's folders. Workers search the last one first.
            self._py_driver_sys_path.append(str(folder))
            return super()._serialize()

    return Config()


def _furnish(home: Path) -> None:
    # Unless it finds this file, Ray asks cloud metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray would make a token itself, and announce it.
    token = home / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Join a running cluster. Its workers run this process's code, whatever they have installed."""
    import ray

    from study.execution.code import write_code

    if address != "auto":
        _check_listening(address)
    with tempfile.TemporaryDirectory() as code, _switched_off("RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
        write_code(Path(code))
        # Without a working directory, Ray puts the driver's own first on the workers' path.
        # A job has brought its copy already.
        environment = None if in_job() else {"working_dir": code}
        try:
            ray.init(address, runtime_env=environment, **_QUIET)
        except (ConnectionError, RuntimeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"cannot join Ray at {address}: {reason}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_listening(address: str) -> None:
    """Refuse an address where nothing listens. Ray itself would keep trying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot join Ray at {address}: {error}") from error
