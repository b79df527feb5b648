"""Installs that differ from a developer's clone."""

import os
import shutil
import subprocess
import sys

import pytest

from study.execution import code
from tests.servers import CAN_MOUNT
from tests.support import ROOT
from trainables.host.compiled import CACHE_VARIABLE

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not CAN_MOUNT, reason="needs a mount namespace")
def test_kernels_import_when_neither_the_install_nor_the_home_is_writable(tmp_path):
    code.write_code(tmp_path)
    read_only = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && cd "$0" && exec "$@"'
    program = "import numba, trainables.kernels.topk as topk; print(topk.__file__)"
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    command = ["unshare", "-m", "sh", "-c", read_only, tmp_path, sys.executable, "-c", program]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout.startswith(str(tmp_path)), done.stderr


KERNEL = """
import numba
from trainables.kernels.helper import answer

@numba.njit(cache=True)
def kernel():
    return answer()

print(kernel(), len(kernel.stats.cache_hits))
"""


def test_copies_of_the_code_share_compiled_kernels_until_a_helper_changes(tmp_path):
    def answer_and_hits(copy, answer):
        code.write_code(tmp_path / copy)
        kernels = tmp_path / copy / "trainables/kernels"
        (kernels / "kernel.py").write_text(KERNEL)
        (kernels / "helper.py").write_text(f"import numba\nanswer = numba.njit(lambda: {answer})")
        env = os.environ | {CACHE_VARIABLE: str(tmp_path / "cache")}
        command = [sys.executable, "-c", "import trainables.kernels.kernel"]
        return subprocess.check_output(command, cwd=tmp_path / copy, env=env, text=True).split()

    assert answer_and_hits("clone", 1) == ["1", "0"]
    assert answer_and_hits("workers", 1) == ["1", "1"]
    assert answer_and_hits("clone", 22) == ["22", "0"]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_passes_over_an_old_python_and_says_when_none_will_do(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python3").symlink_to(shutil.which("false"))

    def make(*words):
        command = [shutil.which("make"), "CUDA=yes", *words]
        env = {"PATH": str(tmp_path)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    refused = make("test")
    assert refused.returncode and "needs Python 3.11 to 3.14" in refused.stderr
    (tmp_path / "python3.12").symlink_to(os.path.realpath(sys.executable))
    assert "python3.12 -m venv --clear .venv" in make("--dry-run", "test").stdout
