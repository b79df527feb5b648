"""Which jobs start at once, and with what, on machines that are only described."""

from dataclasses import replace

import pytest

from study.execution import dispatch, estimates, progress
from study.execution.capacity import Capacity, Node
from study.execution.dispatch import RETRIES, Dispatcher
from study.execution.progress import Display
from study.execution.queue import CellQueue
from study.execution.resources import Resources
from tests.support import wait_until
from trainables.cell import Cell
from trainables.errors import InputError
from trainables.method import Method
from trainables.needs import Needs
from trainables.worker.failure import Failure
from trainables.worker.job import Progress
from trainables.worker.messages import Memory

GB = 1e9
NO_MEMORY = Failure("OutOfMemoryError: CUDA out of memory", transient=True)


def node(cpus, gigabytes, gpus=0):
    return Node("id", "name", cpus, gpus, gigabytes * GB)


@pytest.fixture
def dispatcher_for(split, tmp_path):
    """Makes a dispatcher of jobs that each expect to need so many gigabytes."""

    def make(gigabytes, nodes, card=0, closed_form=0, **options):
        methods = [Method("EASE")] * closed_form + [Method("MF", "BPR")] * len(gigabytes)
        cells = [(Cell.of(each, split, seed), lambda: split) for seed, each in enumerate(methods)]
        queue = CellQueue(cells, tmp_path, lambda path: None)
        for job, amount in zip(queue._waiting, gigabytes, strict=False):
            job.needs = Needs(memory=amount * GB)
        capacity = Capacity(Resources(**options), nodes, card * GB)
        return Dispatcher(queue, Display("cells", queue.total), capacity)

    return make


def start_all(dispatcher):
    return dict(iter(dispatcher.next_job, None))


def test_with_memory_to_spare_each_core_runs_a_job_and_workers_can_be_reused(dispatcher_for):
    started = start_all(dispatcher_for([0.1, 0.5, 1, 0.2, 0.3, 0.1], [node(4, 64)]))
    assert len(started) == 4 and len(set(started.values())) == 1


def test_many_cores_with_little_memory_run_what_fits(dispatcher_for):
    started = start_all(dispatcher_for([0.5] * 21, [node(128, 16)]))
    assert 11 <= len(started) <= 16 / 1.2


def test_two_jobs_that_fit_only_alone_take_turns_and_a_small_one_passes(dispatcher_for):
    dispatcher = dispatcher_for([9, 9, 0.1], [node(4, 16)])
    large, small = start_all(dispatcher)
    assert (large.needs.memory, small.needs.memory) == (9 * GB, 0.1 * GB)
    dispatcher.ended(large, None)
    assert [job.needs.memory for job in start_all(dispatcher)] == [9 * GB]


def test_a_job_larger_than_every_node_gets_the_largest(dispatcher_for):
    (request,) = start_all(dispatcher_for([99], [node(4, 16), node(4, 32), node(0, 64)])).values()
    assert request.memory == 32 * GB


def test_a_measured_peak_corrects_the_estimate(dispatcher_for):
    dispatcher = dispatcher_for([0] * 8, [node(8, 16)])
    job, _ = dispatcher.next_job()
    dispatcher.measured(job, Memory(host=6 * GB))
    dispatcher.ended(job, None)
    assert len(start_all(dispatcher)) == 2


def test_small_jobs_share_a_card_and_closed_form_ones_hold_none(dispatcher_for):
    dispatcher = dispatcher_for([3] * 6, [node(16, 128, gpus=1)], card=16, closed_form=2)
    shares = [(job.work.method.name, ask.gpus) for job, ask in start_all(dispatcher).items()]
    assert shares == [("MF-BPR", 0.25)] * 4 + [("EASE", 0)] * 2


def test_a_job_that_ran_out_of_memory_in_company_is_tried_once_alone(dispatcher_for):
    dispatcher = dispatcher_for([1], [node(4, 64, gpus=1)], card=16)
    (job,) = start_all(dispatcher)
    dispatcher.ended(job, NO_MEMORY)
    request = start_all(dispatcher)[job]
    assert (request.gpus, request.memory) == (1, 64 * GB)
    dispatcher.ended(job, NO_MEMORY)
    assert dispatcher.is_done()


def test_a_killed_job_gets_more_memory_each_time_and_at_last_the_machine(dispatcher_for):
    dispatcher, asked = dispatcher_for([2], [node(8, 64)]), []
    while not dispatcher.is_done():
        job, request = dispatcher.next_job()
        asked.append(request.memory)
        dispatcher.died(job)
    assert len(set(asked)) == RETRIES + 1 and asked == sorted(asked) and asked[-1] == 64 * GB
    assert "SIGKILL" in job.folder.error_file.read_text()


def test_a_node_that_joins_gets_work_and_one_that_leaves_is_missed(dispatcher_for):
    dispatcher = dispatcher_for([0] * 6, [node(2, 16)])
    assert len(start_all(dispatcher)) == 2
    dispatcher.capacity = replace(dispatcher.capacity, nodes=[node(2, 16), node(3, 16)])
    assert len(start_all(dispatcher)) == 3 and not dispatcher.is_stranded()
    dispatcher.capacity = replace(dispatcher.capacity, nodes=[node(0, 16)])
    assert dispatcher.is_stranded()


def test_a_node_that_cannot_train_ends_the_study_only_if_no_other_trains(
    dispatcher_for, monkeypatch
):
    monkeypatch.setattr(dispatch, "_SECONDS_OF_PATIENCE", -1)
    dispatcher = dispatcher_for([0, 0], [node(1, 16), node(1, 16)])
    training, declined = start_all(dispatcher)
    dispatcher.progressed(training, Progress("starting"))
    dispatcher.declined(declined)
    dispatcher.obstructed("node two cannot write")
    assert not dispatcher.is_done()
    dispatcher.ended(training, None)
    dispatcher.obstructed("node two cannot write")
    assert dispatcher.is_done() and dispatcher.fault == "node two cannot write"


def test_a_log_says_how_long_a_job_has_been_silent(dispatcher_for, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOOKS", 0.01)
    job, _ = dispatcher_for([0], [node(1, 16)]).next_job()
    with Display("cells", 1) as display:
        display.update(job, Progress("select", 3))
        display._running[job].heard -= 7 * 60
        said = wait_until(lambda: capsys.readouterr().err, seconds=10)
    assert "select epoch 3, silent for 7 min" in said


def test_what_could_never_fit_is_refused_with_the_amount_unless_a_cluster_runs_it(monkeypatch):
    monkeypatch.setattr(estimates, "total_bytes", lambda: 16 * GB)
    estimates.check_fits("MF", Needs(memory=15 * GB), False, Resources())
    estimates.check_fits("MF", Needs(memory=99 * GB), False, Resources(address="auto"))
    with pytest.raises(InputError, match=r"MF needs about 99\.7 GB .* allows 16\.0 GB"):
        estimates.check_fits("MF", Needs(memory=99 * GB), False, Resources())


@pytest.mark.parametrize(("gigabytes", "wall"), [(0.3, "10 min"), (15.3, "80 min")])
def test_the_estimated_time_follows_the_cores_or_the_memory(monkeypatch, gigabytes, wall):
    monkeypatch.setattr(estimates, "total_bytes", lambda: 16 * GB)
    monkeypatch.setattr(estimates, "usable_cpus", lambda: 8)
    text = estimates.describe_total([Needs(600, gigabytes * GB)] * 8, Resources())
    assert f"80 min on one CPU core, or {wall} on this machine" in text
