"""How long the everyday commands keep a user waiting.

`python -m benchmarks.waiting all` runs every part. Each figure is the median ratio of runs that
alternate with their yardstick, by the clock and by the CPU time of all the command's processes.
"""

import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import typer

from trainables.host.compiled import CACHE_VARIABLE

app = typer.Typer(add_completion=False)
ROOT = Path(__file__).parents[1]
RELEASE = "86f3274"
_COMMAND = (sys.executable, "-m", "study.run")


class Cost(NamedTuple):
    """Seconds by the clock, and of CPU time."""

    wall: float
    cpu: float


class Watched:
    """A running command. Its CPU time is sampled, since nothing waits for Ray's workers."""

    def __init__(self, *words: object, code: Path = ROOT, cache: Path | None = None) -> None:
        caches = {CACHE_VARIABLE: str(cache), "NUMBA_CACHE_DIR": str(cache)} if cache else {}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            list(map(str, words)),
            cwd=code,
            env=os.environ | caches | {"PYTHONPATH": str(code)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._cpu: dict[int, float] = {}
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        with suppress(psutil.Error):
            command = psutil.Process(self.process.pid)
            while True:
                for member in [command, *command.children(recursive=True)]:
                    with suppress(psutil.Error):
                        self._cpu[member.pid] = sum(member.cpu_times()[:2])
                time.sleep(0.25)

    def so_far(self) -> Cost:
        """Return the cost up to now."""
        return Cost(time.perf_counter() - self.started, sum(self._cpu.values()))

    def finish(self, status: int = 0) -> Cost:
        """Wait for the command, and return its whole cost."""
        before = sum(os.times()[2:4])
        _, errors = self.process.communicate()
        if self.process.returncode != status:
            raise RuntimeError(errors.decode())
        wall, sampled = self.so_far()
        return Cost(wall, max(sampled, sum(os.times()[2:4]) - before))


def compare(
    title: str, target: float, ours: Callable[[], Cost], yardstick: Callable[[], Cost], repeats: int
) -> None:
    """Run the two in turn, and print a line of their medians."""
    pairs = [(yardstick(), ours()) for _ in range(repeats)]
    line = f"{title:42} at most {target:3}"
    for clock, place in [("clock", 0), ("CPU", 1)]:
        theirs, own = (statistics.median(pair[i][place] for pair in pairs) for i in (0, 1))
        ratio = statistics.median(b[place] / a[place] for a, b in pairs)
        line += f"   {clock} {ratio:4.2f} ({own:.1f} s / {theirs:.1f} s)"
    print(line, flush=True)


def _run(*words: object, status: int = 0) -> Cost:
    return Watched(*_COMMAND, *words).finish(status)


@contextmanager
def _release() -> Iterator[Path]:
    """Yield a copy of the release's code and results."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Path(folder)


@app.command()
def commands(repeats: int = 5, cells: int = 1000) -> None:
    """Time the small commands, as multiples of `python -c "import torch"`."""

    def against_torch(title: str, target: float, *words: object, status: int = 0) -> None:
        ours = partial(_run, *words, status=status)
        ours()  # it fills the caches
        torch = lambda: Watched(sys.executable, "-c", "import torch").finish()  # noqa: E731
        compare(title, target, ours, torch, repeats)

    with tempfile.TemporaryDirectory() as results:
        study = ["ablation", "--set", "train.epochs=2", "--results", results]
        against_torch("a mistyped option", 0.5, "ablation", "--sedes", 3, status=2)
        against_torch("a mistyped study", 0.5, "ablatoin", status=2)
        against_torch("list", 1.5, "list")
        against_torch("data demo", 1.5, "data", "demo")
        against_torch("ablation --dry-run", 1.5, *study, "--dry-run")
        _run(*study, "--inline")
        against_torch("a finished study", 3, *study)
        _add_cells(Path(results), cells)
        against_torch(f"the same among {cells:,} cells", 3, *study)


def _add_cells(results: Path, count: int) -> None:
    """Add the published results, and cells that train nothing until there are `count` in all."""
    _run("import", ROOT / "results/published", "--results", results)
    if (missing := count - len(list(results.glob("cells/*")))) > 0:
        options = ["--seeds", missing, "--inline", "--results", results]  # a split for each seed
        _run("grid", "--encoders", "Popularity", *options)


@app.command()
def ui(repeats: int = 1) -> None:
    """Time the first `ui` on the published results until it answers, for each cell."""
    first_lines = []

    def first_ui(code: Path) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            made = shutil.ignore_patterns("mlflow.db*", "artifacts", ".drawn")
            results = shutil.copytree(code / "results/published", Path(folder, "r"), ignore=made)
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            words = ["ui", "--results", results, "--port", port]
            command = Watched(*_COMMAND, *words, code=code, cache=Path(folder, "empty"))
            try:
                assert command.process.stderr and command.process.stderr.readline()
                first_lines.append(command.so_far().wall)
                while not _answers(port):
                    assert command.process.poll() is None, command.process.communicate()
                    time.sleep(0.1)
                wall, cpu = command.so_far()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(command.process.pid, signal.SIGKILL)
                command.process.wait()
            cells = len(list(results.glob("cells/*")))
        return Cost(100 * wall / cells, 100 * cpu / cells)

    with _release() as release:
        ours, theirs = partial(first_ui, ROOT), partial(first_ui, release)
        compare("the first ui, for 100 cells", 0.2, ours, theirs, repeats)
    print(f"its first line comes after {max(first_lines[1::2]):.1f} s; at most 2 s")


def _answers(port: int) -> bool:
    address = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=1"
    with suppress(httpx.TransportError):
        return httpx.get(address, trust_env=False, timeout=600).is_success
    return False


@app.command()
def ablation(repeats: int = 1) -> None:
    """Time `make ablation`'s command against the release's: the very first, and later ones."""

    def study(code: Path, cache: Path) -> Cost:
        with tempfile.TemporaryDirectory() as results:
            words = ["ablation", "--results", results]
            return Watched(*_COMMAND, *words, code=code, cache=cache).finish()

    with _release() as release, tempfile.TemporaryDirectory() as caches:
        ours = partial(study, ROOT, Path(caches, "ours"))
        theirs = partial(study, release, Path(caches, "theirs"))
        compare("ablation, compiling its kernels", 0.5, ours, theirs, 1)
        compare("ablation, in a new results folder", 0.5, ours, theirs, repeats)


@app.command("all")
def everything() -> None:
    """Run every part."""
    commands()
    ui()
    ablation()


if __name__ == "__main__":
    app()
