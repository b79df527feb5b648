"""How a search hands out its trials, through the real journal and with made-up scores."""

import optuna
import pytest
from optuna.trial import TrialState

from study.commands.study import plan_all
from study.planning.options import Options
from study.planning.requests import requests_for
from study.results.folder import Results
from study.search import proposals
from study.search.journal import Journal
from study.search.queue import SearchQueue
from trainables.worker.failure import Failure

FULL_DISK = Failure("OSError: No space left on device", transient=True)


@pytest.fixture(scope="module")
def search(tiny, tmp_path_factory):
    options = Options([str(tiny)], seeds=1, trials=40)
    requests = requests_for("search", ["MF"], ["BPR"], options)
    (plan,) = plan_all(requests, Results.at(tmp_path_factory.mktemp("planned")))
    return next(repeat.search for repeat in plan.wanted())


def command(search, results, budget, slots=1, fails=lambda number: False):
    """Run a search as an executor with so many slots would, and return its trials."""
    queue, running = SearchQueue([search], budget, results, lambda path: None), []
    journal = queue._turns[0].journal
    while True:
        while len(running) < slots and (job := queue.take()):
            running.append(job)
        if not running:
            return journal.trials
        job = running.pop(0)
        number = int(job.title.split()[-1])
        if not fails(number):
            journal.complete(number, [number / 100], number / 100)
        queue.finish(job, FULL_DISK if fails(number) else None)


def numbers(trials, state):
    return [trial.number for trial in trials if trial.state == state]


@pytest.mark.slow
def test_with_32_slots_tpe_still_guides_30_of_40_trials(search, tmp_path, monkeypatch):
    draw, guided = proposals._draw, set()

    def spy(search, sampler, trials, **options):
        if len(numbers(trials, TrialState.COMPLETE)) >= sampler._n_startup_trials:
            guided.add(len(trials))
        return draw(search, sampler, trials, **options)

    monkeypatch.setattr(proposals, "_draw", spy)
    trials = command(search, tmp_path, budget=40, slots=32)
    assert len(numbers(trials, TrialState.COMPLETE)) == 40
    assert guided == set(range(10, 40))


def test_a_broken_machine_uses_up_only_the_random_trials(search, tmp_path):
    for _ in range(6):
        trials = command(search, tmp_path, budget=40, slots=4, fails=lambda number: True)
    assert numbers(trials, TrialState.RUNNING) == list(range(10)) and len(trials) == 10


def test_a_machine_that_breaks_midway_costs_no_trial_on_a_second_try(search, tmp_path):
    for _ in range(2):
        command(search, tmp_path, budget=8, fails=lambda number: number >= 2)
    assert numbers(command(search, tmp_path, budget=8), TrialState.COMPLETE) == list(range(8))


def test_trials_of_earlier_commands_do_not_prove_that_the_machine_works(search, tmp_path):
    command(search, tmp_path, budget=7)
    for _ in range(4):
        command(search, tmp_path, budget=8, fails=lambda number: True)
    assert numbers(command(search, tmp_path, budget=8), TrialState.COMPLETE) == list(range(8))


@pytest.mark.parametrize(
    ("too_large", "commands"), [([7], 2), ([0, 1, 2, 4, 5], 2), ([5, 6, 7], 5)]
)
def test_trials_that_never_fit_fail_in_the_end(search, tmp_path, too_large, commands):
    for _ in range(commands - 1):
        trials = command(search, tmp_path, budget=8, fails=too_large.__contains__)
    assert numbers(trials, TrialState.RUNNING) == too_large
    trials = command(search, tmp_path, budget=8, fails=too_large.__contains__)
    assert numbers(trials, TrialState.FAIL) == too_large
    assert numbers(Journal(search, tmp_path).trials, TrialState.FAIL) == too_large


def test_machine_faults_that_the_first_release_stored_as_failures_are_run_again(search, tmp_path):
    journal = Journal(search, tmp_path)
    for _ in range(3):
        journal.ask()
    journal.fail(0, "AssertionError: Torch not compiled with CUDA enabled")
    journal.fail(1, "Diverged: the loss became nan in epoch 1")
    journal.complete(2, [0.1, 0.3], 0.3)
    before = journal.trials
    after = command(search, tmp_path, budget=3)
    assert after[0].state == TrialState.COMPLETE and after[0].params == before[0].params
    assert after[1:] == before[1:]


def test_optuna_lets_a_later_process_change_a_stored_trial(search, tmp_path):
    """This rests on `FrozenTrial._trial_id` and on the constructor of `Trial`."""
    Journal(search, tmp_path).ask()
    trial = Journal(search, tmp_path)._live(0)
    trial.report(0.5, 1)
    assert isinstance(trial, optuna.Trial)
    assert Journal(search, tmp_path).trials[0].intermediate_values == {1: 0.5}
