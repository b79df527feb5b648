"""What the harness itself costs, measured on the real command."""

import subprocess
import sys
import tempfile
import time

import typer

app = typer.Typer(add_completion=False)


def seconds_of(*words: object) -> float:
    """Run the command with these words, and return its wall time."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "study.run", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


@app.command()
def overhead(cells: list[int]) -> None:
    """Time studies of this many Popularity cells, which train nothing, and `report` on each."""
    print("cells  study s  a cell  report s  a cell")
    for count in cells:
        with tempfile.TemporaryDirectory() as results:
            options = ["--seeds", count, "--results", results]  # each seed has a split of its own
            study = seconds_of("grid", "--encoders", "Popularity", *options)
            report = seconds_of("report", "--results", results)
        print(f"{count:5}{study:9.1f}{study / count:8.3f}{report:10.1f}{report / count:8.3f}")


@app.command()
def scaling(cells: int = 8, epochs: int = 200, cores: int = 2) -> None:
    """Time one study, a trial at a time and then `cores` at a time, start-up included."""
    words = ["grid", "--encoders", "pLightGCN", "--losses", "RCL", "--seeds", str(cells)]
    words += ["--validation-only", "--set", "train.batch_size=2048"]
    words += ["--set", f"train.epochs={epochs}", "--set", f"train.patience={epochs}"]
    seconds = []
    for parallel in (1, cores):
        with tempfile.TemporaryDirectory() as results:
            seconds.append(seconds_of(*words, "--parallel", parallel, "--results", results))
        print(f"{parallel} at a time: {seconds[-1]:.0f} s for {cells} cells")
    print(f"{seconds[0] / seconds[1]:.2f} times faster")


if __name__ == "__main__":
    app()
