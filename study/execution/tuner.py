"""Runs a queue's jobs as Ray Tune trials. Tune only schedules: the state is in the folders."""

import logging
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.display.console import messages
from study.execution.progress import Display
from study.execution.queue import Queue
from study.planning.options import Resources
from trainables.errors import InputError
from trainables.tune import train
from trainables.worker.job import Failure, Job
from trainables.worker.shipping import Shipment

RETRIES = 3


@dataclass(frozen=True)
class Layout:
    per_trial: dict[str, float]
    parallel: int
    nodes: list[dict[str, Any]]
    """Those that can run a trial."""


def _slots(node: dict[str, Any], per_trial: dict[str, float]) -> int:
    held = node["Resources"] if node["Alive"] else {}
    return min(int(held.get(name, 0) / amount + 1e-6) for name, amount in per_trial.items())


def lay_out(resources: Resources) -> Layout:
    """Tune would wait for ever on a request that no node can meet, so refuse it here."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    most = {name: max(node["Resources"].get(name, 0) for node in nodes) for name in ("CPU", "GPU")}
    gpus = min(1, most["GPU"]) if resources.gpus_per_trial is None else resources.gpus_per_trial
    per_trial = {"CPU": resources.cpus_per_trial} | ({"GPU": gpus} if gpus else {})
    able = [node for node in nodes if _slots(node, per_trial)]
    if not able:
        raise InputError(
            f"no node can run a trial of {_amounts(per_trial)}; the most on one is {_amounts(most)}"
        )
    slots = sum(_slots(node, per_trial) for node in able)
    return Layout(per_trial, resources.parallel or slots, able)


def _amounts(resources: dict[str, float]) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.items())


def run_queue(
    queue: Queue, layout: Layout, shipment: Shipment | None, environment: Mapping[str, str]
) -> None:
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    unique = {id(data): data for data in queue.data.values()}
    stored = {identity: ray.put(data) for identity, data in unique.items()}
    data = {name: stored[id(data)] for name, data in queue.data.items()}
    trainable = tune.with_resources(
        tune.with_parameters(train, data=data, shipment=shipment, environment=environment),
        layout.per_trial,
    )
    with Display(queue.title, queue.total) as display, tempfile.TemporaryDirectory() as scratch:
        trials = _Trials(queue, display)
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Handout(trials),
                scheduler=_Watcher(trials),
                num_samples=queue.total,
                max_concurrent_trials=layout.parallel,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                callbacks=[_Faults(trials, layout)],
                verbose=0,
            ),
        )
        tuner.fit()


class _Trials:
    """The job behind each trial that has not ended. Tune's configs hold only copies of them."""

    def __init__(self, queue: Queue, display: Display) -> None:
        self.queue, self.display = queue, display
        self.jobs: dict[str, Job] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, scheduler and callbacks, for a restore that never happens."""
        return {}

    def end(self, trial: Trial, failure: Failure | None = None) -> None:
        """Tune also calls a trial complete once it has been stopped; only the first end counts."""
        if job := self.jobs.pop(trial.trial_id, None):
            self.display.end(job, self.queue.finish(job, failure), failure)


class _Faults(tune.Callback):
    def __init__(self, trials: _Trials, layout: Layout) -> None:
        self._trials, self._per_trial = trials, layout.per_trial
        self._next_look, self._stranded = 0.0, False

    def on_trial_recover(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        title = trial.config["job"].title
        messages.print(f"{title}: its worker died; going on from its checkpoint")

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        """Unlike a scheduler's, this is called only when no retry is left."""
        message = f"a worker that died {RETRIES + 1} times; if memory ran out, lower --parallel"
        self._trials.end(trial, trial.config["job"].failed(Failure(message, passing=True)))

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if time.monotonic() < self._next_look:
            return
        stranded = not any(_slots(node, self._per_trial) for node in ray.nodes())
        if stranded and not self._stranded:
            messages.print("no node that can run a trial is left; waiting for one to join")
        self._next_look, self._stranded = time.monotonic() + 10, stranded


class _Handout(Searcher):
    def __init__(self, trials: _Trials) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._trials = trials

    def suggest(self, trial_id: str) -> Any:
        job = self._trials.queue.take()
        if job is None:
            return Searcher.FINISHED
        self._trials.jobs[trial_id] = job
        return {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Watcher(FIFOScheduler):
    def __init__(self, trials: _Trials) -> None:
        super().__init__()
        self._trials = trials

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        trials, job = self._trials, self._trials.jobs[trial.trial_id]
        if "failure" not in result:
            trials.display.update(job, result)
            if not trials.queue.should_stop(job, result):
                return self.CONTINUE
        trials.end(trial, result.get("failure"))
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        self._trials.end(trial)
