"""Starts Ray on this machine, with nothing reachable from outside it."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}


@contextmanager
def local_ray() -> Iterator[None]:
    # Socket paths are limited to 107 bytes, which a long TMPDIR would use up.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Unless it finds this file, Ray asks cloud metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Ray would make a token itself, and announce it.
        token = Path(home, ".ray", "auth_token")
        token.parent.mkdir(mode=0o700)
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
        with patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
            import ray

            # Ray reads that switch on import, which a notebook may have done already.
            with patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
                try:
                    with patch.dict(os.environ, HOME=home, PYTHONUSERBASE=site.getuserbase()):
                        ray.init("local", include_dashboard=False, _temp_dir=home, **_QUIET)
                    yield
                finally:
                    ray.shutdown()
