"""Decides what `best` tries next, and when it must stop. It is never handed test data.

First every method runs with its default settings, the cheapest first. Then the leaders are
searched. A trial starts only if there will still be time to blend the leaders and to retrain them.
"""

import statistics
from collections.abc import Sequence
from functools import cached_property

from study.best.blends import Blends, seconds_to_use
from study.best.entrants import BASELINES
from study.best.finished import Finished, seconds_to_blend, seconds_to_retrain, winner
from study.best.lane import Lane
from study.best.record import Run
from trainables.cell.select import Selection
from trainables.data import SelectionData
from trainables.worker.failure import Failure
from trainables.worker.job import Job, Progress

_FOR_DEFAULTS = 0.45
"""The share of a command's time in which methods that are still untried go first."""
# The most of the budget that these may take.
_FOR_ONE_TRIAL = 0.2
_FOR_THE_BLEND = 0.4

_SECONDS_TO_REPORT = 5
_SECONDS_TO_START_A_TRIAL = 0.7
_LONG_SECONDS = 3
_TRIALS_OF_A_BASELINE = 10
_DOUBT_OF_A_BLIND_TWIN = 8
"""Its twin with recency weights is likely to be better, so it waits as if it cost more."""
_PLACE_OF_THE_UNTRIED = 3


class Race:
    """The trials and blends of one run, handed out as the time allows."""

    def __init__(self, run: Run, lanes: Sequence[Lane], blends: Blends) -> None:
        self.lanes, self.blends, self._run = lanes, blends, run
        self._owners: dict[Job, Lane] = {}
        self._blending: dict[Job, list[Finished]] = {}
        self._slots, self._seconds_at_start = 1, run.left()
        self._has_none_now = self._has_run_out = False
        blends.restore([each for lane in lanes for each in lane.finished])

    def leaders(self) -> list[Finished]:
        """Return each entrant's best trial, the best first."""
        return sorted(self._best_trials(), key=lambda each: -each.score)

    @cached_property
    def favourite(self) -> Finished | None:
        """What would win now."""
        blends = sorted(self.blends.finished, key=lambda each: len(each.used))
        return winner(found) if (found := [*self._best_trials(), *blends]) else None

    def baselines(self) -> list[Finished]:
        """Return the baselines' best trials, the best first."""
        return [each for each in self.leaders() if each.entrant and each.entrant.label in BASELINES]

    @property
    def is_over(self) -> bool:
        """Whether the winner must be chosen now, or nothing is left to try."""
        return self._has_run_out or (self.favourite is not None and self._spare_seconds() <= 0)

    def take(self) -> Job | None:
        """Return the next trial or blend. None means "not yet", unless `is_over`."""
        if self._has_none_now or self.is_over:
            return None
        job = self._next_job()
        self._slots = max(self._slots, len(self._owners) + len(self._blending))
        self._has_none_now = job is None  # until a job ends, less time can only rule out more
        self._has_run_out = not (self._owners or self._blending)
        return job

    def load_data(self, job: Job) -> SelectionData:
        """Return the job's training and validation data."""
        return self._owners[job].search.data if job in self._owners else self.blends.data

    def record(self, job: Job, progress: Progress) -> None:
        """Show a trial's scores to its pruner."""
        if job in self._owners:
            self._owners[job].trials.record(job, progress)

    def should_stop(self, job: Job) -> bool:
        """Tell whether a trial was pruned, or the time is up."""
        return self.is_over or (job in self._owners and self._owners[job].trials.is_pruned(job))

    def finish(self, job: Job, failure: Failure | None) -> str:
        """Take in a job's result, and return it in a few words."""
        self._has_none_now = False
        for name in ("favourite", "_seconds_to_close"):
            vars(self).pop(name, None)
        if job in self._owners:
            return self._owners.pop(job).finish(job, failure)
        members = self._blending.pop(job)
        if not job.folder.finished:
            return "stopped"
        self.blends.add(members)
        return f"complete at {job.folder.selection_result().metrics[job.work.select_on]:.4f}"

    def _best_trials(self) -> list[Finished]:
        return [best for lane in self.lanes if (best := lane.best)]

    @cached_property
    def _seconds_to_close(self) -> float:
        """The time that the final cells would take, if the favourite won now."""
        return self._with_baselines(self.favourite.seconds_to_test if self.favourite else 0)

    def _with_baselines(self, seconds: float) -> float:
        """Add the baselines' cells, which run beside the winner's if there is room."""
        others = [each.seconds_to_test for each in self.baselines()]
        return max(seconds, *others, (seconds + sum(others)) / self._slots) + _SECONDS_TO_REPORT

    def _spare_seconds(self) -> float:
        return self._run.left() - self._seconds_to_close

    def _next_job(self) -> Job | None:
        left, most = self._run.left(), _FOR_THE_BLEND * self._run.budget
        spare = self._spare_seconds()
        if self._blending:
            (members,) = self._blending.values()
            return self._trial(min(spare, left - self._with_baselines(seconds_to_retrain(members))))
        room = left - self._with_baselines(0)
        if wanted := self.blends.propose(self.leaders(), most):
            closing = self._with_baselines(seconds_to_retrain(wanted))
            if job := self._trial(left - seconds_to_blend(wanted) - closing):
                return job
            if self._owners and room > 1.1 * seconds_to_use(wanted):
                return None  # a running trial may still improve on a member
        # Estimates are rough. A first blend is worth the risk of overrunning them, and no other.
        room *= 0.7 if self.blends.finished else 1.1
        if members := self.blends.propose(self.leaders(), min(most, room)):
            return self._blend(members, spare)
        return self._trial(spare)

    def _blend(self, members: list[Finished], seconds: float) -> Job:
        stage, results = self.blends.start(members), members[0].results
        labels = ", ".join(each.entrant.label for each in members if each.entrant)
        needs = stage.method.needs(self.blends.data.train)
        job = Job(stage, results, f"blend of {labels}", needs, seconds)
        self._blending[job] = members
        return job

    def _trial(self, seconds: float) -> Job | None:
        """Start the most promising trial that ends within `seconds`, and could be retrained."""
        room = self._run.left() - _SECONDS_TO_REPORT
        for lane in self._by_promise():
            if (stage := lane.upcoming()) is None:
                continue
            expected = self._expected_seconds(lane, stage)
            fits = expected <= min(seconds, room / 2.2, _FOR_ONE_TRIAL * self._run.budget)
            is_first = self.favourite is None and not self._owners  # there must be some model
            if (fits or is_first) and (job := lane.take()):
                job.seconds_allowed = None if is_first else self._spare_seconds()
                self._owners[job] = lane
                return job
        return None

    def _by_promise(self) -> list[Lane]:
        """Order the lanes, so that the time that each gets falls off with its place."""
        places = {each.entrant: place for place, each in enumerate(self.leaders(), start=1)}
        helpful = self.blends.helpful()
        is_early = self._run.left() > (1 - _FOR_DEFAULTS) * self._seconds_at_start

        def turn(lane: Lane) -> tuple[bool, float]:
            label, place = lane.entrant.label, places.get(lane.entrant, _PLACE_OF_THE_UNTRIED)
            if label in helpful or (label in BASELINES and lane.count < _TRIALS_OF_A_BASELINE):
                place = min(place, 2)
            if lane.finished:
                seconds = (lane.count + 1) * (lane.usual_seconds + _SECONDS_TO_START_A_TRIAL)
                return is_early, seconds * place**1.5
            seconds = self._expected_seconds(lane, lane.search.first)
            if lane.entrant.has_weighted_twin and label not in BASELINES:
                seconds *= _DOUBT_OF_A_BLIND_TWIN
            return False, seconds * place**1.5

        return sorted((lane for lane in self.lanes if lane.finished or not lane.is_busy), key=turn)

    def _expected_seconds(self, lane: Lane, stage: Selection) -> float:
        """Correct a trial's estimate by how its method's trials went, or else by the others'."""
        if lane.has_stored(stage):
            return _SECONDS_TO_START_A_TRIAL
        pace = lane.pace()
        if pace is None:
            # Short trials are mostly start-up, and say little of the machine's speed.
            long = [each for each in self.lanes if each.estimate(each.search.first) > _LONG_SECONDS]
            pace = statistics.median_low(
                [each.pace() or 1 for each in long if each.finished] or [1]
            )
        return pace * lane.estimate(stage) + _SECONDS_TO_START_A_TRIAL
