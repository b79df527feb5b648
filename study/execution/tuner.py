"""Runs a queue's jobs as Ray Tune trials. Tune only schedules: the state is in the folders."""

import logging
import tempfile
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.execution.progress import Display
from study.execution.queue import Queue
from study.options import Resources
from trainables.errors import InputError
from trainables.job import Failure, Job
from trainables.tune import train

RETRIES = 3


@dataclass(frozen=True)
class Layout:
    per_trial: dict[str, float]
    parallel: int


def lay_out(resources: Resources) -> Layout:
    """Tune would wait for ever on a request that no node can meet, so refuse it here."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = resources.gpus_per_trial
    if gpus is None:
        gpus = 1 if any(node.get("GPU") for node in nodes) else 0
    per_trial = {"CPU": resources.cpus_per_trial} | ({"GPU": gpus} if gpus else {})
    slots = sum(
        min(int(node.get(name, 0) / amount + 1e-6) for name, amount in per_trial.items())
        for node in nodes
    )
    if not slots:
        most = {name: max(node.get(name, 0) for node in nodes) for name in per_trial}
        raise InputError(
            f"no node can run a trial of {_amounts(per_trial)}; the most on one is {_amounts(most)}"
        )
    return Layout(per_trial, resources.parallel or slots)


def _amounts(resources: dict[str, float]) -> str:
    return " and ".join(f"{amount:g} {name}" for name, amount in resources.items())


def run_queue(queue: Queue, layout: Layout, home: str | None) -> None:
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    unique = {id(data): data for data in queue.data.values()}
    stored = {identity: ray.put(data) for identity, data in unique.items()}
    data = {name: stored[id(data)] for name, data in queue.data.items()}
    trainable = tune.with_resources(
        tune.with_parameters(train, data=data, home=home), layout.per_trial
    )
    with Display(queue.title, queue.total) as display, tempfile.TemporaryDirectory() as scratch:
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Handout(queue),
                scheduler=_Watcher(queue, display),
                num_samples=queue.total,
                max_concurrent_trials=layout.parallel,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                verbose=0,
            ),
        )
        tuner.fit()


class _Unsaved:
    """Tune pickles its searcher and scheduler for a restore that never happens."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Handout(_Unsaved, Searcher):
    def __init__(self, queue: Queue) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._queue = queue

    def suggest(self, trial_id: str) -> Any:
        job = self._queue.take()
        return Searcher.FINISHED if job is None else {"job": job}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass


class _Watcher(_Unsaved, FIFOScheduler):
    def __init__(self, queue: Queue, display: Display) -> None:
        super().__init__()
        self._queue, self._display = queue, display

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        job = trial.config["job"]
        if "failure" in result:
            self._end(job, result["failure"])
            return self.STOP
        self._display.update(job, result)
        if self._queue.should_stop(job, result):
            self._end(job, None)
            return self.STOP
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        self._end(trial.config["job"], None)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        job = trial.config["job"]
        message = f"a worker that died {RETRIES + 1} times; if memory ran out, lower --parallel"
        job.folder.record_error(message)
        self._end(job, Failure(message))

    def _end(self, job: Job, failure: Failure | None) -> None:
        self._display.end(job, self._queue.finish(job, failure), failure)
