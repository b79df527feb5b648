"""The time left, in progress lines and in a job's limit."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from study.display import waiting
from study.execution.progress import Display
from trainables.needs import Needs
from trainables.worker.watchdog import TimeLimit, interrupting_after


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


class Job:
    title = "cell"

    def __init__(self, seconds):
        self.needs = Needs(seconds)


def test_a_long_cell_counts_for_more_than_a_short_one(clock, capsys):
    display = Display("cells", 3, expected_seconds=10)
    for estimate, seconds in [(8, 800), (1, 100), (1, 100)]:
        clock.now += seconds
        display.end(Job(estimate), "done", None)
    assert capsys.readouterr().err.splitlines() == [
        "[1/3] cell: done (about 3 min left)",
        "[2/3] cell: done (about 2 min left)",
        "[3/3] cell: done",
    ]


def test_a_queue_with_a_deadline_has_no_total(clock, capsys):
    Display("trials", 1000, deadline=clock.now + 45).end(Job(1), "done", None)
    assert capsys.readouterr().err == "[1] cell: done (45 s left)\n"


def test_only_a_slow_loop_speaks(clock, capsys):
    assert list(waiting.counted(range(9), "Quick")) == list(range(9))
    for _ in waiting.counted(range(9), "Slow"):
        clock.now += 1
    assert capsys.readouterr().err.splitlines() == [
        "Slow: 2 of 9, about 7 s left",
        "Slow: 6 of 9, about 3 s left",
    ]


@pytest.mark.parametrize("seconds", [0, -3])
def test_a_limit_that_has_passed_ends_the_job(seconds):
    with pytest.raises(TimeLimit), interrupting_after(seconds):
        time.sleep(5)


def test_a_job_with_a_limit_can_run_in_a_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(interrupting_after(60)(lambda: "trained")).result() == "trained"
