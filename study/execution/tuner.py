"""Runs a queue's jobs as Ray Tune trials. Tune only schedules: the state is in the folders."""

import logging
import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.display.console import messages
from study.execution.capacity import Capacity
from study.execution.dispatch import Dispatcher
from study.execution.nodes import live_nodes
from study.execution.progress import Display
from study.execution.queue import Queue
from trainables.errors import Fault
from trainables.tune import Parcel, resources_of, train
from trainables.worker.job import Job, Progress
from trainables.worker.messages import Declined, Ended

_SECONDS_BETWEEN_LOOKS = 2
_NO_LIMIT = 1_000_000


def run_queue(queue: Queue, capacity: Capacity, environment: Mapping[str, str]) -> None:
    """Run every job of `queue`. The workers set `environment` for themselves."""
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    seconds = capacity.resources.seconds_allowed
    trainable = tune.with_parameters(train, environment=environment, seconds_allowed=seconds)
    with Display.of(queue) as display, tempfile.TemporaryDirectory() as scratch:
        dispatcher = Dispatcher(queue, display, replace(capacity, nodes=live_nodes()))
        trials = _Trials(dispatcher, queue)
        tune.Tuner(
            tune.with_resources(trainable, resources_of),
            tune_config=tune.TuneConfig(
                search_alg=_Handout(trials),
                scheduler=_Listener(trials),
                num_samples=-1,
                # The dispatcher sets the limit. Without this, Tune starts one worker at a time.
                max_concurrent_trials=_NO_LIMIT,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                callbacks=[_Lookout(trials)],
                stop=_WhenDone(trials),
                verbose=0,
            ),
        ).fit()
    if dispatcher.fault:
        raise Fault(f"no node is left that can train: {dispatcher.fault}")


class _Trials:
    """The job behind each trial that has not ended. Tune's configs hold only copies of them."""

    def __init__(self, dispatcher: Dispatcher, queue: Queue) -> None:
        self.dispatcher, self._queue = dispatcher, queue
        self.jobs: dict[str, Job] = {}
        self._parcels: dict[str, Parcel] = {}

    def parcel_for(self, job: Job) -> Parcel:
        """Put the job's data in Ray's object store, and release what no trial is using."""
        in_use = {each.work.data_hash for each in [job, *self.jobs.values()]}
        for name in self._parcels.keys() - in_use:
            self._parcels.pop(name).reference = None
        if job.work.data_hash not in self._parcels:
            self._parcels[job.work.data_hash] = Parcel(ray.put(self._queue.load_data(job)))
        return self._parcels[job.work.data_hash]

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, scheduler and callbacks, for a restore that never happens."""
        return {}

    def __deepcopy__(self, memo: Any) -> "_Trials":
        """Tune also copies the stopper, with each trial's specification."""
        return self


class _Handout(Searcher):
    """Gives Tune the dispatcher's next job. None means "not yet"."""

    def __init__(self, trials: _Trials) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._trials = trials

    def suggest(self, trial_id: str) -> Any:
        dispatcher = self._trials.dispatcher
        if dispatcher.is_done():
            return Searcher.FINISHED
        if (chosen := dispatcher.next_job()) is None:
            return None
        job, request = chosen
        self._trials.jobs[trial_id] = job
        # Workers have only the package `trainables`, so a config holds no class of `study`.
        bundle = {"CPU": request.cpus, "GPU": request.gpus, "memory": request.memory}
        return {"job": job, "bundle": bundle, "data": self._trials.parcel_for(job)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Listener(FIFOScheduler):
    """Passes the workers' messages on to the dispatcher."""

    def __init__(self, trials: _Trials) -> None:
        super().__init__()
        self._trials = trials

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        dispatcher, jobs = self._trials.dispatcher, self._trials.jobs
        message: Progress | Ended | Declined = result["message"]
        if isinstance(message, Declined):
            if job := jobs.pop(trial.trial_id, None):
                dispatcher.declined(job)
            if message.obstacle:
                dispatcher.obstructed(message.obstacle)
            return self.CONTINUE
        job = jobs[trial.trial_id]
        dispatcher.measured(job, result["peak"])
        if isinstance(message, Progress) and not dispatcher.progressed(job, message):
            return self.CONTINUE
        del jobs[trial.trial_id]
        dispatcher.ended(job, message.failure if isinstance(message, Ended) else None)
        return self.STOP


class _Lookout(tune.Callback):
    """Tells the dispatcher of dead workers, and of nodes that join or leave."""

    def __init__(self, trials: _Trials) -> None:
        self._trials = trials
        self._next_look, self._was_stranded = 0.0, False

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        # `on_trial_error` would miss a trial whose worker could not be reused.
        for trial in trials:
            if trial.status == Trial.ERROR and (job := self._trials.jobs.pop(trial.trial_id, None)):
                self._trials.dispatcher.died(job, _python_error(trial))
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        dispatcher = self._trials.dispatcher
        dispatcher.capacity = replace(dispatcher.capacity, nodes=live_nodes())
        is_stranded = dispatcher.is_stranded()
        if is_stranded and not self._was_stranded:
            messages.print("no node that can run a trial is left; waiting for one to join")
        self._was_stranded = is_stranded


def _python_error(trial: Trial) -> str | None:
    """Return the exception that ended a worker outside its job, such as a missing library."""
    log = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    errors = re.findall(r"^\w+Error: .*", log, re.MULTILINE)
    return errors[-1] if errors else None


class _WhenDone(tune.Stopper):
    """Ends the trials that only hold the slots of a node that cannot train."""

    def __init__(self, trials: _Trials) -> None:
        self._trials = trials

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._trials.dispatcher.is_done()
